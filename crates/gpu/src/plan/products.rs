//! The launches of `Linear` and `ExpertLinear`.

use vicugna_formats::{Format, RUN, Tensor};
use vicugna_program::{Finish, Linear, Node, Norm, Op, RowSet};

use super::lower::Lowering;
use super::{Region, Scratch};
use crate::kernels::matrix::{Layout, Matrix};
use crate::kernels::product::{Experts, Part, Product};
use crate::kernels::rows::Stage;
use crate::kernels::tiles::{Tiles, run_vectors};
use crate::kernels::{Kernel, View};

/// Each takes three arguments. A gate's two stay together.
const MOST_PARTS: usize = 3;

impl Lowering<'_> {
    pub fn product(&mut self, node: &Node, linear: &Linear, set: RowSet) {
        let (first, width) = (&linear.projections[0].weight, self.program.shape(node.inputs[0]).width);
        let (columns, mut input) = (first.columns(), self.region(node.inputs[0]));
        let is_plain = |norm: &&Norm| !norm.centers && norm.bias.is_none() && norm.weight.len() == columns;
        if let Some(norm) = linear.norm.as_ref().filter(|norm| !is_plain(norm)) {
            self.make_room(set, 2);
            input = self.temporary(set, width);
            let (x, y) = (self.value(node.inputs[0]), self.view(input, width));
            let norm = self.norm(norm);
            self.stage(Stage::Norm { x, norm, y });
        }
        self.close_stages();

        let experts = matches!(node.op, Op::ExpertLinear(_)).then(|| first.shape()[0]);
        let projections = Vec::from_iter(linear.projections.iter().zip(node.outputs.iter().cycle()));
        for projections in projections.chunks(MOST_PARTS) {
            let parts = Vec::from_iter(projections.iter().map(|&(projection, &output)| {
                let mut matrix = self.matrix(&projection.weight, experts.unwrap_or(1));
                matrix.vectors = Some(self.vectors(self.open.arguments[0][matrix.words.argument]));
                let bias =
                    projection.bias.as_ref().map(|bias| View { width: matrix.layout.rows, ..self.constant(bias) });
                Part { matrix, bias, y: self.value(output) }
            }));
            let second = node.inputs.get(1).map(|&input| self.value(input));
            let product = Product {
                count: self.exact_count(set),
                x: self.view(input, width),
                x_vectors: parts
                    .iter()
                    .any(|part| part.matrix.layout.format.is_quantized())
                    .then(|| self.vectors(input)),
                columns,
                norm: linear.norm.as_ref().filter(is_plain).map(|norm| self.norm(norm)),
                parts,
                finish: linear.finish,
                residual: second.filter(|_| linear.finish == Finish::Residual),
                experts: experts.map(|all| Experts {
                    route: second,
                    used: second.map_or(all, |route| route.width / 2),
                    all,
                }),
                tile: 1,
            };
            self.also(Kernel::Product(product.clone()), set);
            self.tiles(product, set);
        }
    }

    /// Closes the open launch with those that take the rows that `product` leaves.
    fn tiles(&mut self, product: Product, set: RowSet) {
        // Weights that are stored as `f32`, such as a router's, need that precision.
        let units =
            self.target.units.filter(|_| product.parts.iter().all(|part| part.matrix.layout.format != Format::F32));
        let width = 4 * (product.columns.div_ceil(RUN) * run_vectors(units) + 1);
        let mut scratch = |name, words| self.named((name, words), Region::Scratch(Scratch::Rows(RowSet::All, words)));
        let inputs = scratch("tiled inputs", width * product.inputs());
        let lists =
            product.experts.filter(|experts| experts.route.is_some()).map(|experts| scratch("lists", 2 * experts.all));
        let tiles = Tiles {
            product,
            end: self.count(Some(set)),
            inputs: self.view(inputs, width),
            input_vectors: self.vectors(inputs),
            lists: lists.map(|lists| self.view(lists, 0)),
            units,
        };
        if lists.is_some() {
            self.also(Kernel::Group(tiles.clone()), set);
        }
        self.also(Kernel::Prepare(tiles.clone()), set);
        self.close(Kernel::Tiles(tiles), set);
    }

    /// Tied embeddings are stored once.
    pub fn matrix(&mut self, tensor: &Tensor, experts: usize) -> Matrix {
        let is_same = |known: &Tensor| {
            (known.shape(), known.format()) == (tensor.shape(), tensor.format())
                && (0..known.rows()).all(|row| std::ptr::eq(known.row(row), tensor.row(row)))
        };
        let layout = Layout::of(tensor, experts);
        let known = self.plan.regions.iter().position(
            |region| matches!(region, Region::Matrix(known, own) if own.rows == layout.rows && is_same(known)),
        );
        let region = known.unwrap_or_else(|| self.add(Region::Matrix(tensor.clone(), layout.clone())));
        Matrix { layout, words: self.view(region, 0), vectors: None }
    }
}
