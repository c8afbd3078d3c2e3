#include <fmt/core.h>

#include "cli/options.h"
#include "cli/server_commands.h"
#include "pliant/caption.h"
#include "pliant/detect.h"
#include "pliant/segment.h"

namespace pliant::cli {
namespace {

Command describe() {
  return {
      .name = "label",
      .summary = "Outline the objects in a folder of pictures by clicking, in a browser, or export the labels",
      .options = {{.names = "FOLDER",
                   .help = "The pictures. Their labels are saved beside them, as AnyLabeling saves them",
                   .required = true},
                  {"--port", "N", "The page's port on this machine; 0 takes a free one (default 8600, if it is free)"},
                  {"--classes", "FILE",
                   "Names to offer, and their order in exports: one to a line, JSON or YAML; or 'coco'"},
                  {"--model", "MODEL",
                   fmt::format("For clicks: SAM, SlimSAM or EfficientViT-SAM, or a folder or zip with two ONNX "
                               "files (default {})",
                               Segmenter::kDefaultModel)},
                  {"--detector", "MODEL", fmt::format("For the key I (default {})", Detector::kDefaultModel)},
                  config_option(),
                  labels_option(),
                  {"--threshold", "SCORE", "Keep the detector's objects that score more than this, from 0 to 1"},
                  {"--captioner", "MODEL", fmt::format("For the key C (default {})", Captioner::kDefaultModel)},
                  {"--coco", "FILE", "Export the labels as a COCO data set, and exit"},
                  {"--yolo", "FOLDER", "Export boxes as a YOLO .txt file for each picture, and classes.txt"},
                  {"--yolo-seg", "FOLDER", "The same with polygons"},
                  {"--voc", "FOLDER", "Export boxes as a Pascal VOC .xml file for each picture"},
                  {"--captions", "FOLDER", "Export a .txt file for each picture that has a caption"},
                  {"--overwrite", "", "Let an export replace files that differ"},
                  device_option(),
                  precision_option(),
                  threads_option()},
      .examples = {"pliant label photos/", "pliant label photos/ --classes classes.txt --detector yolo11n.onnx",
                   "pliant label photos/ --coco instances.json --yolo-seg labels/"},
      .run = run_label};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
