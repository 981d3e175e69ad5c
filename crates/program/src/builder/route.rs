//! Products in which each row meets several matrices: its experts', or one for each head.

use super::{Rows, divides};
use crate::{Activation, Finish, Linear, Op, Projection, Routing};

/// The experts that each row goes through.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    chosen: Option<Rows<'a>>,
    experts: usize,
}

impl<'a> Route<'a> {
    pub fn new(scores: Rows<'a>, routing: Routing) -> Self {
        let (experts, &Routing { used, groups, kept_groups, .. }) = (scores.width(), &routing);
        let is_whole = routing.bias.iter().chain([&routing.factors]).all(|list| list.len() == experts);
        let fits = divides(groups, experts) && kept_groups <= groups && used <= experts / groups * kept_groups;
        scores.builder.require(is_whole && fits, || {
            format!("cannot choose {used} of {experts} experts from {kept_groups} of {groups} groups")
        });
        Self { chosen: Some(scores.builder.push(Op::Route(routing), &[scores], 2 * used)), experts }
    }

    /// Every row goes through all, in order.
    pub fn all(experts: usize) -> Self {
        Self { chosen: None, experts }
    }

    pub fn experts(self) -> usize {
        self.experts
    }

    /// Each weight is `[experts, output width, input width]`. `x` is one input for all of a row's experts, or one for each.
    pub fn linear(self, x: Rows<'a>, projection: Projection) -> Rows<'a> {
        self.product(x, vec![projection], Finish::Separate)
    }

    /// See [`Finish::Gate`] and [`Route::linear`].
    pub fn gated(
        self,
        x: Rows<'a>,
        (first, second): (Activation, Option<Activation>),
        gate: Projection,
        up: Projection,
    ) -> Rows<'a> {
        self.product(x, vec![gate, up], Finish::Gate(first, second))
    }

    /// The weighted sum of the chosen experts' results.
    pub fn combine(self, x: Rows<'a>) -> Rows<'a> {
        let (used, width) = (self.used(), x.width());
        x.builder.require(self.chosen.is_some() && divides(used, width), || {
            format!("rows of width {width} are not those of {used} chosen experts")
        });
        x.builder.push(Op::Combine, &self.inputs(x), width / used.max(1))
    }

    fn product(self, x: Rows<'a>, projections: Vec<Projection>, finish: Finish) -> Rows<'a> {
        let first = &projections[0].weight;
        let (width, columns) = (first.rows() / self.experts.max(1), first.columns());
        for Projection { weight, bias } in &projections {
            let is_shaped =
                weight.shape() == [self.experts, width, columns] && bias.iter().all(|bias| bias.len() == weight.rows());
            x.require_fit(weight, is_shaped && [columns, self.used() * columns].contains(&x.width()));
        }
        x.builder.push(
            Op::ExpertLinear(Linear { norm: None, projections, finish }),
            &self.inputs(x),
            self.used() * width,
        )
    }

    fn inputs(self, x: Rows<'a>) -> Vec<Rows<'a>> {
        std::iter::once(x).chain(self.chosen).collect()
    }

    fn used(self) -> usize {
        self.chosen.map_or(self.experts, |chosen| chosen.width() / 2)
    }
}
