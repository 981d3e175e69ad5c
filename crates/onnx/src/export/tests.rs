use std::collections::HashSet;

use vicugna_formats::{Format, Tensor};
use vicugna_program::{Activation, Adapter, Builder, CacheFormats, Gain, Pairing, Rope, passes};

use super::lower;
use crate::Dialect;

/// Those of `cann_supported_ops` in onnxruntime 1.32's `cann_graph.cc`.
const CANN_OPS: &str = "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization BitShift \
    Cast Ceil Celu Clip Compress Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace Det Div \
    Dropout Elu Equal Erf Exp Expand EyeLike Flatten Floor Gather GatherElements GatherND Gemm GlobalAveragePool \
    GlobalLpPool GlobalMaxPool Greater GreaterOrEqual Hardmax HardSigmoid HardSwish Identity InstanceNormalization \
    LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization LpPool LRN LSTM MatMul Max MaxPool MaxRoiPool MaxUnpool Mean \
    MeanVarianceNormalization Min Mod Mul Multinomial Neg NonMaxSuppression NonZero Not OneHot Or Pad Pow PRelu \
    RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp \
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence RoiAlign Round \
    Scatter ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax SoftmaxCrossEntropyLoss \
    Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh TfIdfVectorizer ThresholdedRelu Tile TopK Transpose \
    Unsqueeze Where Xor";

#[test]
fn the_plain_dialect_has_only_nodes_that_cann_takes() {
    use Activation::*;
    let matrix = Tensor::from_bytes("matrix", Format::Q4_0, &[32, 32], vec![0; 32 * 18]).unwrap();
    let (net, head) = (Builder::new(), Tensor::from_f32("head", &[8], &[1.0; 8]));
    let rope = Rope { head_width: 8, pairing: Pairing::Halves, frequencies: [1.0].into(), gain: Gain::constant(1.0) };
    let x = (net.embed(&matrix) + net.input(32)).layer_norm(&head, Some(&head), 1e-5).linear(&matrix, None).rope(&rope);
    let x = x.attend(net.cache(x, x, 2, Some(9)), 0.5).weigh(Adapter { index: 0, usual_strength: 1.0, factor: 1.0 });
    let x =
        [Silu, Gelu, GeluTanh, Tanh, Sigmoid, CappedSwish, CappedShift].into_iter().fold(x, |x, own| x.activate(own));
    let program = passes::optimize(&net.finish(x.columns(0..1).spread(4).join(x * 2.0, 2)).unwrap());

    let graph = lower(&program, CacheFormats::default(), Dialect::Plain).unwrap().model.graph;
    let mut varying = HashSet::<&String>::from_iter(graph.inputs.iter().map(|port| &port.name));
    for node in &graph.nodes {
        assert!(node.domain.is_empty() && CANN_OPS.split(' ').any(|op| op == node.op), "{node:?}");
        assert!(node.inputs.iter().any(|input| varying.contains(input)), "CANN refuses a node of constants: {node:?}");
        varying.insert(&node.output);
    }
    assert!(graph.nodes.iter().any(|node| node.op == "Softmax"));
}
