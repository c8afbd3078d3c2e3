#include "interop/trtexec_flags.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "interop/profile/profile.h"

namespace pliant::interop {
namespace {

struct FlagGroup {
  std::string_view ignored_because;
  /// A name that ends in = takes a value.
  std::string_view names;
};

constexpr FlagGroup kGroups[] = {
    {"",
     "onnx= loadEngine= saveEngine= skipInference buildOnly device= minShapes= optShapes= maxShapes= shapes= profile= "
     "useProfile= loadInputs= fp16 bf16 best layerPrecisions= warmUp= duration= iterations= avgRuns= percentile= "
     "infStreams= streams= noDataTransfers includeDataTransfers dumpOutput exportOutput= dumpProfile exportProfile= "
     "exportTimes= dumpLayerInfo exportLayerInfo="},
    {"pliant does not quantise, so its results and times are those of floating point",
     "int8 fp8 int4 calib= calibProfile= minShapesCalib= optShapesCalib= maxShapesCalib="},
    {"inputs and outputs keep the types and layouts that the model declares",
     "inputIOFormats= outputIOFormats= directIO"},
    {"pliant chooses what stays in fp32 by itself, and its fp32 is never TF32",
     "noTF32 stronglyTyped strictTypes precisionConstraints= layerOutputTypes="},
    {"pliant takes the memory that each shape needs",
     "workspace= memPoolSize= allocationStrategy= useManagedMemory allowWeightStreaming weightStreamingBudget= "
     "persistentCacheRatio= maxAuxStreams="},
    {"the batch is an axis like any other, which --shapes sets", "explicitBatch maxBatch= batch="},
    {"pliant uses CUDA graphs and waits in its own way",
     "useCudaGraph noCudaGraph useSpinWait noSpinWait threads exposeDMA sleepTime= idleTime="},
    {"steps are always timed in runs of their own", "separateProfileRun profilingVerbosity= nvtxMode="},
    {"pliant cannot load TensorRT's plugins; the usual NMS plugins are built in, and --plugin loads pliant's own",
     "plugins= staticPlugins= dynamicPlugins= setPluginsToSerialize= ignoreParsedPluginLibs pluginInstanceNorm"},
    {"pliant does not run on the DLA", "useDLACore= allowGPUFallback layerDeviceTypes= buildDLAStandalone"},
    {"there is no TensorRT builder to steer",
     "timingCacheFile= noBuilderCache noCompilationCache errorOnTimingCacheMiss builderOptimizationLevel= "
     "tacticSources= maxTactics= minTiming= avgTiming= heuristic sparsity= preview= tilingOptimizationLevel= "
     "l2LimitForTiling= monitorMemory explicitPrecision"},
    {"an engine of pliant's holds its weights, and runs on any device and any later release",
     "versionCompatible vc hardwareCompatibilityLevel= runtimePlatform= excludeLeanRuntime leanDLLPath= useRuntime= "
     "tempdir= tempfileControls= refit stripWeights stripAllWeights weightless safe consistency restricted "
     "asyncFileReader"},
    {"pliant has no such report",
     "dumpRawBindingsToFile dumpRefit dumpOptimizationProfile getPlanVersionOnly timeDeserialize timeRefit markDebug= "
     "saveDebugTensors="}};

std::vector<TrtexecFlag> list_flags() {
  std::vector<TrtexecFlag> flags;
  for (const FlagGroup& group : kGroups) {
    for (const std::string_view name : split(group.names, ' '))
      flags.push_back({"--" + std::string(name.substr(0, name.find('='))), name.ends_with('='), group.ignored_because});
  }
  return flags;
}

}  // namespace

std::span<const TrtexecFlag> trtexec_flags() {
  static const std::vector<TrtexecFlag> flags = list_flags();
  return flags;
}

const TrtexecFlag* find_trtexec_flag(std::string_view word) {
  const auto flag = std::ranges::find(trtexec_flags(), word.substr(0, word.find('=')), &TrtexecFlag::name);
  return flag != trtexec_flags().end() ? &*flag : nullptr;
}

size_t trtexec_flag_length(std::span<const std::string> words) {
  const TrtexecFlag* flag = find_trtexec_flag(words[0]);
  if (flag == nullptr) return 0;
  if (const size_t length = profile_flag_length(words); length > 0) return length;
  return flag->takes_value && words[0] == flag->name && words.size() > 1 && !words[1].starts_with('-') ? 2 : 1;
}

}  // namespace pliant::interop
