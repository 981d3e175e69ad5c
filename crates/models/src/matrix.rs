//! A projection's weights, with its bias and with what adapters add to it.

use vicugna_formats::Tensor;
use vicugna_program::{Adapter, Projection, Route, Rows};

pub struct Matrix {
    pub weight: Tensor,
    /// As a single column, so that it has the weight's rows.
    pub bias: Option<Tensor>,
    pub changes: Vec<Change>,
}

/// One adapter's `up · down`, of low rank (Hu et al., 2021).
pub struct Change {
    pub adapter: Adapter,
    pub down: Tensor,
    pub up: Tensor,
}

impl Matrix {
    /// The projection to some of its outputs, which `pick` chooses among a tensor's rows.
    pub fn part(&self, pick: impl Fn(&Tensor) -> Tensor) -> Self {
        let change =
            |Change { adapter, down, up }: &Change| Change { adapter: *adapter, down: down.clone(), up: pick(up) };
        Self {
            weight: pick(&self.weight),
            bias: self.bias.as_ref().map(&pick),
            changes: self.changes.iter().map(change).collect(),
        }
    }

    /// The two projections that take turns in each of its `parts`: `first` rows of one, and then the other's.
    pub fn halves(&self, parts: usize, first: usize) -> [Self; 2] {
        [0..first, first..self.weight.rows() / parts]
            .map(|rows| self.part(|weight| weight.of_each_part(parts, rows.clone())))
    }

    pub fn apply<'a>(&self, x: Rows<'a>) -> Rows<'a> {
        let flat = |tensor: &Tensor| tensor.slice(0..tensor.rows());
        let bias = self.bias.as_ref().map(|bias| Tensor::from_f32(bias.name(), &[bias.rows()], &bias.to_f32()));
        let changes = self
            .changes
            .iter()
            .map(|Change { adapter, down, up }| x.linear(down, None).weigh(*adapter).linear(&flat(up), None));
        changes.fold(x.linear(&flat(&self.weight), bias.as_ref()), |y, change| y + change)
    }

    /// For a matrix with a first dimension of experts.
    pub fn routed<'a>(&self, route: Route<'a>, x: Rows<'a>) -> Rows<'a> {
        let linear = |x, weight| route.linear(x, Projection::new(weight, None));
        let changes =
            self.changes.iter().map(|Change { adapter, down, up }| linear(linear(x, down).weigh(*adapter), up));
        changes.fold(route.linear(x, self.unadapted()), |y, change| y + change)
    }

    pub fn unadapted(&self) -> Projection {
        Projection::new(&self.weight, self.bias.as_ref())
    }
}
