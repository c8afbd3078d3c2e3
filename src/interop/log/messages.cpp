#include "interop/log/messages.h"

namespace pliant::interop {
namespace {

using enum Topic;
using enum Severity;

constexpr std::string_view kWiden =
    "Rebuild the engine with a profile that holds this input ('pliant profile MODEL --for trtexec' writes one), or "
    "resize the input to fit.";
constexpr std::string_view kPad =
    "Pad or resize the input to a size that the model accepts, often a multiple of its largest stride. A wider profile "
    "does not help. 'pliant inspect MODEL' gives the exact rule.";
constexpr std::string_view kUnfreeze =
    "Use the sizes that the model was exported with, or export it again with this reshape's sizes taken from the "
    "tensor's shape. 'pliant inspect MODEL' says which shapes work.";
constexpr std::string_view kGiveProfile =
    "Give a min, an opt and a max for every input that has a free axis. 'pliant profile MODEL --for trtexec' writes "
    "them.";
constexpr std::string_view kUseFixed =
    "Give the size that the engine has, or export the model with that axis dynamic and rebuild.";
constexpr std::string_view kLoadPlugin =
    "For a plugin, load its library before the model (--staticPlugins in trtexec, LD_PRELOAD for Triton, "
    "init_libnvinfer_plugins for TensorRT's own). For a standard ONNX operator, use a newer TensorRT or an older "
    "opset; "
    "'pliant check MODEL --target tensorrt-8.6' lists what a release lacks.";
constexpr std::string_view kRebuild =
    "Build the engine again from the ONNX file, on the machine and with the TensorRT release that will run it.";
constexpr std::string_view kMendFirst =
    "Mend the first error. If there is none, set every dynamic input's shape before the run, and test what that call "
    "returns.";
constexpr std::string_view kConcatSizes =
    "The concatenation {node} joins tensors that must be equally large, and they are {a} and {b}. The graph cannot "
    "take "
    "this input size: most often one branch rounds it when it downsamples, and is then upsampled.";
constexpr std::string_view kConcat =
    "The concatenation {node} joins tensors of different sizes. The graph cannot take this input size.";
constexpr std::string_view kBroadcast =
    "{node} combines tensors whose sizes must be equal, or 1, and they are {a} and {b}. The graph cannot take this "
    "input size.";
constexpr std::string_view kVolume =
    "{node} reshapes {a} elements into a shape that holds {b}. Most often a size was frozen when the model was "
    "exported.";
constexpr std::string_view kNmsAssertion =
    "An assertion failed in the NMS plugin, which aborts the whole process. It tests the status of the plugin's "
    "kernels, "
    "not a shape: any pending CUDA error trips it, and the plugin does not say which.";
constexpr std::string_view kMendNms =
    "Check that the plugin was built for this GPU, and that its topK is at most the count of boxes that this input "
    "gives. compute-sanitizer shows the CUDA error.";
constexpr std::string_view kElementwise = " Add Sub Mul Div Pow Min Max Where Equal Less Greater And Or Expand ";

constexpr KnownMessage kMessages[] = {
    // An input against the engine's profile.
    {"profileMinDims.d[i] <= dimensions.d[i]",
     "The input is smaller than the minimum of the engine's profile on some axis. TensorRT does not say which.",
     "Rebuild the engine with a lower minimum ('pliant profile MODEL --for trtexec' writes a profile), or pad the "
     "input.",
     kOutsideProfile},
    {"profileMaxDims.d[i] >= dimensions.d[i]",
     "The input is larger than the maximum of the engine's profile on some axis. TensorRT does not say which.", kWiden,
     kOutsideProfile},
    {"Supplied binding dimension {[shape} for bindings[{#binding}] exceed min ~ max range at index {#axis}, maximum "
     "dimension in profile is {#max}, "
     "minimum dimension in profile is {#min}, but supplied dimension is {#got}",
     "Input {binding} is {shape}: axis {axis} is {got}, and the engine's profile allows {min} to {max}.", kWiden,
     kOutsideProfile},
    {"Set dimension {[shape} for tensor {input} does not satisfy any optimization profiles. Valid range for profile "
     "{#profile}: {[low}..{[high}",
     "'{input}' is {shape}, and profile {profile} allows {low} to {high}.", kWiden, kOutsideProfile},
    {"does not satisfy any optimization profile",
     "An input's shape lies outside the engine's profiles. TensorRT does not say which input.", kWiden,
     kOutsideProfile},
    {"model expected the shape of dimension {#axis} to be between {#min} and {#max} but received {#got}",
     "Axis {axis} of an input is {got}, and the engine's profile allows {min} to {max}. Triton's config cannot widen "
     "that.",
     kWiden, kOutsideProfile},
    {"Static dimension mismatch while setting input shape for {input}. Set dimensions are {[shape}. Expected "
     "dimensions are {[expected}",
     "'{input}' is {shape}, and the engine takes {expected}, where only a -1 may vary.", kUseFixed, kFixedAxis},
    {"Static dimension mismatch while setting input shape",
     "An input differs from the engine on an axis that the engine fixes.", kUseFixed, kFixedAxis},
    {"engineDims.d[i] == dimensions.d[i]", "An input differs from the engine on an axis that the engine fixes.",
     kUseFixed, kFixedAxis},
    {"engineDims.nbDims == dimensions.nbDims", "An input has more or fewer axes than the engine takes.",
     "Give the whole shape, with the batch axis.", kFixedAxis},
    {"unexpected shape for input '{input}' for model '{model}'. Expected {[expected}, got {[shape}",
     "'{input}' is {shape}, and the config of '{model}' allows {expected}.",
     "Send that shape, batch axis included, or change dims in config.pbtxt. 'pliant check MODEL --profile "
     "config.pbtxt' tests a config.",
     kFixedAxis},
    {"Got invalid dimensions for input: {input} for the following indices index: {#axis} Got: {#got} Expected: "
     "{#expected}",
     "Axis {axis} of '{input}' is {got}, and the model fixes it at {expected}.",
     "Give {expected} there, or export the model with that axis dynamic.", kFixedAxis},
    {"Invalid rank for input: {input} Got: {#rank} Expected: {#expected}",
     "'{input}' has {rank} axes, and the model takes {expected}.", "Give the whole shape, with the batch axis.",
     kFixedAxis},

    // A profile against the network.
    {"{<input}: for dimension number {#axis} in profile {#profile} does not match network definition (got min={#min}, "
     "opt={#got}, max={#max}), expected min=opt=max={#expected}",
     "The model fixes axis {axis} of '{input}' at {expected}, and profile {profile} gives it min {min}, opt {got} and "
     "max {max}.",
     "Set that axis to {expected} in min, opt and max. If it should vary, export the model with it dynamic. "
     "'pliant check MODEL PROFILE' prints the corrected profile.",
     kFixedAxis},
    {"Network has dynamic or shape inputs, but no optimization profile has been defined",
     "The model has free axes, and the build was given no profile.", kGiveProfile, kNeedsProfile},
    {"optimization profile is missing values for shape input",
     "The values of an input set a shape, and the profile has no range for those values.",
     "Give min, opt and max values with set_shape_input, not set_shape. Or fix them in the file with 'pliant export "
     "MODEL --value NAME=...'.",
     kNeedsProfile},
    {"{<input}: dynamic input is missing dimensions in profile {#profile}",
     "Profile {profile} has no range for '{input}', which has a free axis. Its name may be misspelt there.",
     kGiveProfile, kNeedsProfile},
    {"named dimensions that share the same name must be equal",
     "Two axes have the same name in the ONNX file, so TensorRT needs them equal, and they differ.",
     "Give them the same sizes. If they must differ, 'pliant export MODEL -o OUT.onnx' gives each a name of its own.",
     kNeedsProfile},
    {"Dimensions with name {name} must be equal",
     "Two axes are named '{name}' in the ONNX file, so TensorRT needs them equal, and they differ.",
     "Give them the same sizes. If they must differ, 'pliant export MODEL -o OUT.onnx' gives each a name of its own.",
     kNeedsProfile},
    {"kOPT values for profile {#profile} violate shape constraints",
     "The graph cannot take the opt shapes of profile {profile}.",
     "'pliant check MODEL PROFILE' names the axis and prints a corrected profile.", kCorner},
    {"Profile k{corner} values are not self-consistent",
     "The graph cannot take the profile's {corner} shapes. The engine builds, and fails when it is given them.",
     "'pliant check MODEL PROFILE' names the axis and prints a corrected profile.", kCorner, kWarning},

    // A shape that the graph refuses.
    {"{<node}: dimensions not compatible for concatenation...CHECK_EQUAL {#a} {#b}", kConcatSizes, kPad, kFailedNode,
     kError, " Concat "},
    {"{<node}: dimensions not compatible for concatenation...{#a} != {#b}", kConcatSizes, kPad, kFailedNode, kError,
     " Concat "},
    {"{<node}: dimensions not compatible for concatenation", kConcat, kPad, kFailedNode, kError, " Concat "},
    {"{<node}: axis {#axis} dimensions must be equal for concatenation...{#a} != {#b}", kConcatSizes, kPad, kFailedNode,
     kError, " Concat "},
    {"Concat node. Name:'{node}'...Axis {#axis} has mismatched dimensions of {#a} and {#b}", kConcatSizes, kPad,
     kFailedNode, kError, " Concat "},
    {"{<node}: dimensions not compatible for elementwise...{#a} != {#b}", kBroadcast, kPad, kFailedNode, kError,
     kElementwise},
    {"{<node}: dimensions not compatible for elementwise...CHECK_BROADCAST {#a} {#b}", kBroadcast, kPad, kFailedNode,
     kError, kElementwise},
    {"node. Name:'{node}'...Attempting to broadcast an axis by a dimension other than 1. {#a} by {#b}", kBroadcast,
     kPad, kFailedNode, kError, kElementwise},
    {"{<node}: reshaping failed for tensor: {tensor} reshape would change volume {#a} to {#b}", kVolume, kUnfreeze,
     kFailedNode, kError, " Reshape "},
    {"{<node}: reshaping failed for tensor: {>tensor}",
     "{node} reshapes '{tensor}' into a shape that holds another count of elements. Most often a size was frozen when "
     "the model was exported.",
     kUnfreeze, kFailedNode, kError, " Reshape "},
    {"{<node}: reshape changes volume. Reshaping {[from} to {[to}",
     "{node} cannot reshape {from} to {to}. Most often a size was frozen when the model was exported.", kUnfreeze,
     kFailedNode, kError, " Reshape "},
    {"{<node}: reshape wildcard -1 has no integer solution. Reshaping {[from} to {[to}",
     "{node} cannot reshape {from} to {to}: no whole number fits the -1.", kUnfreeze, kFailedNode, kError, " Reshape "},
    {"Reshape node. Name:'{node}' Status Message...The input tensor cannot be reshaped to the requested shape. Input "
     "shape:{[from}, requested shape:{[to}",
     "{node} cannot reshape {from} to {to}. Most often a size was frozen when the model was exported.", kUnfreeze,
     kFailedNode, kError, " Reshape "},
    {"Instruction: CHECK_EQUAL {#a} {#b}",
     "Two sizes in the graph must be equal, and they are {a} and {b}. The graph cannot take this input size.", kPad,
     kFailedNode},
    {"Sizes of tensors must match except in dimension {#axis}...Expected size {#a} but got size {#b}",
     "torch.cat was given tensors of sizes {a} and {b} on an axis other than {axis}. The model fails in plain PyTorch, "
     "before any conversion.",
     "Call the module by itself on the same inputs, in eval mode, and mend it at the line that the traceback names."},
    {"Sizes of tensors must match except in dimension {#axis}. Got {#a} and {#b}",
     "torch.cat was given tensors of sizes {a} and {b} on an axis that it does not join. The model fails in plain "
     "PyTorch, before any conversion.",
     "Call the module by itself on the same inputs, in eval mode, and mend it at the line that the traceback names."},

    // The parser's limits.
    {"{<node}: IShuffleLayer applied to shape tensor must have 0 or 1 reshape dimensions: dimensions were {[to}",
     "{node} reshapes a shape tensor to {to}, and before 8.5 TensorRT allows a shape tensor at most one axis.",
     "Fold that arithmetic away with 'pliant export MODEL -o OUT.onnx', or use TensorRT 8.5 or later.", kParserLimit},
    {"TensorRT input: {tensor} has no shape specified",
     "ONNX Runtime split the graph at '{tensor}', around a part that TensorRT did not take, and the file gives no "
     "shape for that tensor.",
     "'pliant export MODEL -o OUT.onnx' writes every tensor's shape into the file.", kOpenEdge},
    {"{<node}: an IIOneHotLayer cannot be used to compute a shape tensor",
     "{node} helps to compute a shape, which OneHot cannot do in this TensorRT. PyTorch exports repeat_interleave so.",
     "Fold that arithmetic away with 'pliant export MODEL -o OUT.onnx'.", kParserLimit},
    {"{<node}_OutputLayer: IIfConditionalOutputLayer inputs must have the same shape. Shapes are {[first} and "
     "{[second}",
     "The branches of {node} give {first} and {second}, and TensorRT needs them equal. Often the If is a squeeze of an "
     "axis that the exporter did not know to be 1.",
     "'pliant export MODEL -o OUT.onnx' removes a branch that no valid input takes. Or index the axis in place of the "
     "squeeze, and export again.",
     kParserLimit},
    {"{<node}_OutputLayer: IIfConditionalOutputLayer inputs must have the same shape",
     "The branches of {node} give different shapes, and TensorRT needs them equal. Often the If is a squeeze of an "
     "axis that the exporter did not know to be 1.",
     "'pliant export MODEL -o OUT.onnx' removes a branch that no valid input takes. Or index the axis in place of the "
     "squeeze, and export again.",
     kParserLimit},
    {"{<node}: K exceeds the maximum value allowed ({#limit})",
     "The TopK {node} keeps more than {limit} elements, which is TensorRT's limit.",
     "Export again with K at {limit} or less. In a detector that is the count of boxes kept before NMS.", kParserLimit},
    {"getPluginCreator could not find plugin: {op} version",
     "TensorRT has neither an operator nor a loaded plugin called {op}.", kLoadPlugin, kOperator},
    {"getPluginCreator could not find plugin {op} version",
     "TensorRT has neither an operator nor a loaded plugin called {op}.", kLoadPlugin, kOperator},
    {"No importer registered for op: {op}. Attempting...Plugin not found, are the plugin name",
     "TensorRT has neither an operator nor a loaded plugin called {op}.", kLoadPlugin, kOperator},
    {"Plugin not found, are the plugin name, version, and namespace correct",
     "The model has an operator that this TensorRT lacks, and no plugin of that name is loaded.", kLoadPlugin,
     kOperator},

    // Building and loading engines.
    {"Could not find any implementation for node {>part}",
     "TensorRT found no kernel for {part}, and the log shows no lack of memory. That is most often a fault in its "
     "compiler.",
     "Try another TensorRT release, or fp32. If a verbose log shows tactics skipped for memory, raise the workspace.",
     kNoKernel},
    {"Version tag does not match. Note: Current Version: {#current}, Serialized Engine Version: {#stored}",
     "The engine was built by another TensorRT release: its format is {stored}, and this one reads {current}. Those "
     "numbers are not releases.",
     kRebuild},
    {"Version tag does not match", "The engine was built by another TensorRT release.", kRebuild},
    {"The engine plan file is not compatible with this version of TensorRT",
     "The engine was built by another TensorRT release.", kRebuild},
    {"Magic tag does not match",
     "The file is not an engine of this TensorRT: it is from another release, is damaged, or is something else, such "
     "as ONNX or a torch2trt checkpoint.",
     kRebuild},
    {"generated on an incompatible device, expecting compute {#a}.{#b} got compute {#c}.{#d}",
     "The engine was built for another kind of GPU: compute capability {c}.{d} against {a}.{b}.", kRebuild},
    {"Assertion...batchedNMSPlugin.cpp", kNmsAssertion, kMendNms},
    {"batchedNMSPlugin.cpp...Assertion", kNmsAssertion, kMendNms},

    // After-effects and warnings.
    {"allInputDimensionsSpecified",
     "The run began with no shape set for an input, most often because that shape was refused.", kMendFirst, kNone,
     kAfterEffect},
    {"__len__() should return >= 0",
     "Python read an output's shape while an input had none, most often because that shape was refused.", kMendFirst,
     kNone, kAfterEffect},
    {"generated with INT64 weights",
     "TensorRT 8 turns int64 constants into int32. Nearly every exported model gives this warning.", "Nothing to do.",
     kNone, kWarning},
    {"range of INT32 was clamped",
     "An int64 constant did not fit int32. It is nearly always a Slice's \"to the end\", which is harmless.",
     "Nothing to do. 'pliant export' writes such ends as int32.", kNone, kWarning},
    {"Detected layernorm nodes in FP16",
     "A LayerNorm that is spelt out as separate operators runs in fp16, where its squares can overflow and give NaN or "
     "wrong results.",
     "Export at opset 17 or later, which has LayerNormalization, or keep those layers in fp32.", kNone, kWarning},
};

constexpr std::string_view kEmptyErrors[] = {"While parsing node",
                                             "Begin node",
                                             "End node",
                                             "ModelImporter.cpp",
                                             "Failed to parse",
                                             "Parsing model failed",
                                             "Failed to create engine",
                                             "Engine creation failed",
                                             "Engine set up failed",
                                             "Building engine failed",
                                             "Engine could not be created",
                                             "&&&& FAILED",
                                             "Shape Error in"};

}  // namespace

std::span<const KnownMessage> known_messages() { return kMessages; }

std::span<const std::string_view> empty_errors() { return kEmptyErrors; }

}  // namespace pliant::interop
