#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <memory>
#include <tuple>

#include "arrays.h"
#include "base/fail.h"
#include "pliant/caption.h"
#include "pliant/detect.h"
#include "pliant/segment.h"
#include "support.h"
#include "tasks/folder/listing.h"
#include "tasks/segment/prompts.h"

namespace pliant::python {
namespace {

Picture picture_of(nb::handle array) {
  const Tensor pixels = tensor_of(array, Access::kRead, "the picture");
  const Shape& shape = pixels.shape();
  if (shape.size() != 3 || shape[2] != Picture::kChannels)
    fail("a picture must be height x width x 3, not {}", to_string(shape));
  Picture picture(shape[1], shape[0]);
  std::ranges::copy(pixels.values<uint8_t>(), picture.bytes().begin());
  return picture;
}

nb::object array_of(Picture picture) {
  const auto kept = std::make_shared<Picture>(std::move(picture));
  return object_of({DType::kU8, {kept->height(), kept->width(), Picture::kChannels}, kept->bytes().data(), kept});
}

nb::tuple corners_of(const Box& box) { return nb::make_tuple(box.x1, box.y1, box.x2, box.y2); }

/// In the order of pliant.Mask's fields.
nb::tuple mask_fields(const Mask& mask) {
  return nb::make_tuple(mask.score, mask.area, corners_of(mask.box), mask.width, mask.height, mask.coco_counts(),
                        mask.logits.count() > 0 ? object_of(mask.logits) : nb::none());
}

/// From a pliant.Mask.
Mask mask_of(nb::handle object) {
  Mask mask = Mask::from_coco_counts(nb::cast<int>(object.attr("width")), nb::cast<int>(object.attr("height")),
                                     nb::cast<std::string>(object.attr("counts")));
  if (const nb::object logits = object.attr("logits"); !logits.is_none())
    mask.logits = tensor_of(logits, Access::kRead, "the mask's logits");
  return mask;
}

std::vector<Prompt> prompts_of(const std::string& boxes, const std::string& points, const nb::list& previous) {
  std::vector<Prompt> prompts = parse_prompts(boxes, points);
  if (prompts.empty()) prompts.resize(previous.size());
  if (!previous.empty() && previous.size() != prompts.size())
    fail("expected a previous mask for each of the {} objects, but got {}", prompts.size(), previous.size());
  for (size_t i = 0; i < previous.size(); ++i) prompts[i].previous = std::make_shared<const Mask>(mask_of(previous[i]));
  return prompts;
}

void bind_pictures(nb::module_& module) {
  module.def("load_picture", [](const nb::bytes& path) {
    const std::string source(view_of(path));
    return array_of(without_gil([&] { return Picture::load(source); }));
  });
  module.def("decode_picture", [](const nb::bytes& contents) {
    const std::string_view bytes = view_of(contents);
    return array_of(without_gil([&] { return Picture::decode(bytes); }));
  });
  module.def("save_picture", [](const nb::bytes& path, nb::handle array) {
    const std::string target(view_of(path));
    const Picture picture = picture_of(array);
    run_without_gil([&] { picture.save(target); });
  });
  module.def("list_pictures", [](const nb::bytes& folder) {
    const std::string path(view_of(folder));
    return list_of(without_gil([&] { return list_pictures({path}, ""); }),
                   [](const PictureFile& file) { return nb::bytes(file.path.data(), file.path.size()); });
  });
}

void bind_masks(nb::module_& module) {
  module.def("mask_from_counts", [](int width, int height, const std::string& counts) {
    return mask_fields(Mask::from_coco_counts(width, height, counts));
  });
  module.def("mask_pixels", [](nb::handle object) {
    const Mask mask = mask_of(object);
    const auto pixels = std::make_shared<std::vector<uint8_t>>(without_gil([&] { return mask.pixels(); }));
    return object_of({DType::kBool, {mask.height, mask.width}, pixels->data(), pixels});
  });
  module.def("draw_masks", [](nb::handle array, const nb::list& objects) {
    Picture picture = picture_of(array);
    std::vector<Mask> masks;
    for (const nb::handle object : objects) masks.push_back(mask_of(object));
    return array_of(without_gil([&] { return draw_masks(std::move(picture), masks); }));
  });
}

void bind_segmenter(nb::module_& module) {
  nb::class_<EncodedPicture>(module, "EncodedPicture", "What a Segmenter's encoder made of a picture.")
      .def_ro("width", &EncodedPicture::width)
      .def_ro("height", &EncodedPicture::height);

  nb::class_<Segmenter>(module, "Segmenter")
      .def("encode",
           [](const Segmenter& segmenter, nb::handle array) {
             const Picture picture = picture_of(array);
             return without_gil([&] { return segmenter.encode(picture); });
           })
      .def("segment",
           [](const Segmenter& segmenter, nb::handle source, const std::string& boxes, const std::string& points,
              const nb::list& previous, bool keep_logits) {
             const std::vector<Prompt> prompts = prompts_of(boxes, points, previous);
             const auto segment = [&](const auto& picture) {
               return list_of(without_gil([&] { return segmenter.segment(picture, prompts, {keep_logits}); }),
                              mask_fields);
             };
             return nb::isinstance<EncodedPicture>(source) ? segment(nb::cast<const EncodedPicture&>(source))
                                                           : segment(picture_of(source));
           })
      .def("everything", [](const Segmenter& segmenter, const EncodedPicture& picture, int grid, float min_score,
                            float min_stability, float max_overlap, int64_t min_area) {
        const EverythingOptions options{grid, min_score, min_stability, max_overlap, min_area};
        return list_of(without_gil([&] { return segmenter.everything(picture, options); }), mask_fields);
      });

  module.def("check_prompts",
             [](const std::string& boxes, const std::string& points) { parse_prompts(boxes, points); });
  module.attr("default_segmenter") = Segmenter::kDefaultModel;
  module.def(
      "make_segmenter",
      [](const Model& model, const Model* decoder, const EngineOptions& options) {
        return without_gil(
            [&] { return decoder != nullptr ? Segmenter(model, *decoder, options) : Segmenter(model, options); });
      },
      nb::arg(), nb::arg().none(), nb::arg());
}

void bind_detector(nb::module_& module) {
  using Settings = std::tuple<std::optional<float>, std::optional<float>, std::optional<int>, std::optional<int>>;
  nb::class_<Detector>(module, "Detector")
      .def("labels", [](const Detector& detector) { return list_of(detector.labels(), text); })
      .def("family", [](const Detector& detector) { return detector.family(); })
      .def("detect", [](const Detector& detector, nb::handle array, const Settings& settings) {
        const Picture picture = picture_of(array);
        const auto& [threshold, iou, max_objects, size] = settings;
        const DetectOptions options{threshold, iou, max_objects, size};
        return list_of(without_gil([&] { return detector.detect(picture, options); }), [](const Detection& found) {
          return nb::make_tuple(corners_of(found.box), found.score, found.class_id, text(found.label));
        });
      });

  module.attr("default_detector") = Detector::kDefaultModel;
  module.def("read_labels",
             [](const nb::bytes& path) { return list_of(read_labels(std::string(view_of(path))), text); });
  module.def("make_detector",
             [](const Model& model, const EngineOptions& options, const std::vector<std::string>& labels) {
               return without_gil([&] { return Detector(model, options, labels); });
             });
}

void bind_captioner(nb::module_& module) {
  nb::class_<Captioner>(module, "Captioner")
      .def("caption", [](const Captioner& captioner, const nb::list& arrays, const std::string& prompt, int beams,
                         int min_tokens, int max_tokens) {
        std::vector<Picture> pictures;
        for (const nb::handle array : arrays) pictures.push_back(picture_of(array));
        const CaptionOptions options{prompt, beams, min_tokens, max_tokens};
        return list_of(without_gil([&] { return captioner.caption(pictures, options); }), text);
      });

  module.attr("default_captioner") = Captioner::kDefaultModel;
  module.def("make_captioner", [](const Model& model, const EngineOptions& options) {
    return without_gil([&] { return Captioner(model, options); });
  });
}

}  // namespace

void bind_tasks(nb::module_& module) {
  bind_pictures(module);
  bind_masks(module);
  bind_segmenter(module);
  bind_detector(module);
  bind_captioner(module);
}

}  // namespace pliant::python
