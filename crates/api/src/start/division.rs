//! Which device runs each node. Device 0 is the CPU, and the GPUs follow.

use vicugna_program::{Node, Op, Program};

use super::hardware::{Hardware, refusal};
use crate::{Device, Placement, Result};

pub const CPU: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Division {
    /// From the output back.
    pub gpu_layers: usize,
    /// From the first layer on.
    pub cpu_experts: usize,
}

impl Division {
    /// The one that is wished for, and then each that takes less of the GPUs than the one before.
    pub fn ladder(program: &Program, wishes: &Placement) -> Vec<Self> {
        let layers = program.layer_ends.len() + 1;
        let routed = program.nodes.iter().zip(program.layers()).filter(|(node, _)| node.is_routed());
        let all_experts = routed.last().map_or(0, |(_, layer)| layer + 1);
        let gpu_layers = wishes.gpu_layers.unwrap_or(layers).min(layers);
        let experts =
            (wishes.cpu_experts.min(all_experts)..all_experts).map(|cpu_experts| Self { gpu_layers, cpu_experts });
        let rest =
            (gpu_layers.min(1)..=gpu_layers).rev().map(|gpu_layers| Self { gpu_layers, cpu_experts: all_experts });
        experts.chain(rest).collect()
    }

    /// By node.
    pub fn devices(self, program: &Program, hardware: &Hardware, wishes: &Placement) -> Result<Vec<usize>> {
        let nodes = Vec::from_iter(program.nodes.iter().zip(program.layers()));
        let pins =
            nodes.iter().map(|&(node, layer)| self.pin(node, layer, hardware, wishes)).collect::<Result<Vec<_>>>()?;
        let homes = self.homes(&nodes, &pins, hardware, wishes);
        let (mut devices, mut makers) = (Vec::new(), vec![None; program.shapes.len()]);
        for (&(node, layer), pin) in nodes.iter().zip(pins) {
            let maker =
                |input: usize| makers[node.inputs[input].0].filter(|&(_, own)| own == layer).map(|(device, _)| device);
            // What only goes on from a product's results stays with them.
            let near = match node.op {
                Op::Combine => maker(0),
                Op::Map(_) => maker(0).filter(|_| (0..node.inputs.len()).all(|input| maker(input) == maker(0))),
                _ => None,
            };
            let device = *devices.push_mut(pin.or(near).unwrap_or(homes[layer]));
            node.outputs.iter().for_each(|output| makers[output.0] = Some((device, layer)));
        }
        // Where the CPU has a part anyway, tables cost nothing there.
        if devices.contains(&CPU) {
            let tables = devices.iter_mut().zip(&nodes).filter(|(_, (node, _))| matches!(node.op, Op::Embed(..)));
            tables.for_each(|(device, _)| *device = CPU);
        }
        Ok(devices)
    }

    fn pin(self, node: &Node, layer: usize, hardware: &Hardware, wishes: &Placement) -> Result<Option<usize>> {
        let pin = wishes.pins.iter().find(|pin| node.op.matrices().any(|matrix| pin.matches(matrix.name())));
        match pin.map(|pin| pin.device) {
            None => Ok((node.is_routed() && layer < self.cpu_experts).then_some(CPU)),
            Some(device) if device == Device::Cpu || hardware.gpus.is_empty() => Ok(Some(CPU)),
            Some(device) => {
                let place = hardware.gpus.iter().position(|gpu| gpu.found.is(device));
                Ok(Some(1 + place.ok_or_else(|| refusal(device, "matrices are pinned to it, but it is not in use"))?))
            }
        }
    }

    /// By layer, the device of all that is not pinned.
    fn homes(
        self,
        nodes: &[(&Node, usize)],
        pins: &[Option<usize>],
        hardware: &Hardware,
        wishes: &Placement,
    ) -> Vec<usize> {
        let layers = nodes.last().map_or(0, |&(_, layer)| layer + 1);
        let (mut loads, mut pinned) = (vec![0.0; layers], vec![Vec::new(); layers]);
        for (&(node, layer), &pin) in nodes.iter().zip(pins) {
            loads[layer] +=
                node.op.matrices().filter(|_| pin.is_none()).map(|matrix| matrix.byte_len() as f64).sum::<f64>();
            pinned[layer].extend(node.op.matrices().map(|_| pin));
        }
        let mut shares = Vec::from_iter(hardware.gpus.iter().map(|gpu| gpu.room as f64));
        if wishes.shares.iter().take(shares.len()).any(|&share| share > 0.0) {
            // As in llama.cpp, stated shares count layers.
            shares
                .iter_mut()
                .zip(wishes.shares.iter().chain([0.0].iter().cycle()))
                .for_each(|(own, &share)| *own = share.into());
            loads.fill(1.0);
        }
        let first = if shares.is_empty() { layers } else { layers - self.gpu_layers.min(layers) };
        let (load, share) = (loads[first..].iter().sum::<f64>(), shares.iter().sum::<f64>());
        let home = |layer: usize| match pinned[layer][..] {
            [Some(device), ..] if pinned[layer].iter().all(|&pin| pin == Some(device)) => device,
            _ if layer < first => CPU,
            _ => {
                let before = loads[first..layer].iter().sum::<f64>() * share;
                (1..shares.len())
                    .find(|&gpus| before < shares[..gpus].iter().sum::<f64>() * load)
                    .unwrap_or(shares.len())
            }
        };
        (0..layers).map(home).collect()
    }
}
