//! The launches of `Linear` and `ExpertLinear`.

use vicugna_formats::Tensor;
use vicugna_program::{Finish, Linear, Node, Norm, Op, RowSet};

use super::Region;
use super::lower::Lowering;
use crate::kernels::matrix::{Layout, Matrix};
use crate::kernels::product::{Experts, Part, Product};
use crate::kernels::rows::Stage;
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
                count: self.count(Some(set)),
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
                experts: experts
                    .map(|all| Experts { route: second, used: second.map_or(all, |route| route.width / 2) }),
                tile: 1,
            };
            self.close(Kernel::Product(product), set);
        }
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
