#include "tasks/label/export.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "base/unicode.h"

namespace pliant {
namespace {

constexpr const char* kClassesFile = "classes.txt";
constexpr int kCircleCorners = 64;

/// Labels that look the same are one class: stray blanks go, and accents are spelled in one way.
std::string class_of(const std::string& label) { return std::string(trimmed(composed(label))); }

/// The top left and bottom right corners.
std::pair<Place, Place> extent_of(const Outline& points) {
  const auto [left, right] = std::ranges::minmax(points, {}, &Place::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &Place::y);
  return {{left.x, top.y}, {right.x, bottom.y}};
}

/// Empty for points and lines.
Outline outline_of(const LabelShape& shape) {
  const Outline& points = shape.points;
  if (shape.type == "line" || shape.type == "linestrip" || shape.type == "point" || shape.type == "points") return {};
  if (points.size() < 2) return {};
  if (shape.type == "circle") {
    const double radius = std::hypot(points[1].x - points[0].x, points[1].y - points[0].y);
    Outline rim;
    for (int corner = 0; corner < kCircleCorners; ++corner) {
      const double angle = 2 * std::numbers::pi * corner / kCircleCorners;
      rim.push_back({points[0].x + radius * std::cos(angle), points[0].y + radius * std::sin(angle)});
    }
    return rim;
  }
  if (shape.type != "rectangle") return points.size() < 3 ? Outline() : points;
  const auto [least, most] = extent_of(points);
  return {least, {most.x, least.y}, most, {least.x, most.y}};
}

/// The part of an outline that lies in the picture, by Sutherland and Hodgman's method. Empty if it has no extent.
Outline clipped(Outline outline, double width, double height) {
  const auto cut = [&](double Place::*axis, double limit, double inward) {
    Outline kept;
    for (size_t i = 0; i < outline.size(); ++i) {
      const Place from = outline[i];
      const Place to = outline[(i + 1) % outline.size()];
      const double depth_from = (from.*axis - limit) * inward;
      const double depth_to = (to.*axis - limit) * inward;
      if (depth_from >= 0) kept.push_back(from);
      if (depth_from * depth_to >= 0) continue;
      const double share = depth_from / (depth_from - depth_to);
      kept.push_back({std::lerp(from.x, to.x, share), std::lerp(from.y, to.y, share)});
      kept.back().*axis = limit;
    }
    outline = std::move(kept);
  };
  cut(&Place::x, 0, 1);
  cut(&Place::x, width, -1);
  cut(&Place::y, 0, 1);
  cut(&Place::y, height, -1);
  if (outline.size() < 3) return {};
  const auto [least, most] = extent_of(outline);
  return least.x < most.x && least.y < most.y ? outline : Outline();
}

Box box_around(const std::vector<Outline>& parts) {
  Outline all;
  for (const Outline& part : parts) all.insert(all.end(), part.begin(), part.end());
  const auto [least, most] = extent_of(all);
  return {static_cast<float>(least.x), static_cast<float>(least.y), static_cast<float>(most.x),
          static_cast<float>(most.y)};
}

}  // namespace

LabelExport::LabelExport(const LabelFolder& folder, const std::vector<std::string>& classes) {
  for (const std::string& picture : folder.pictures()) {
    try {
      add(folder, picture);
    } catch (const Error& error) {
      problems_.emplace_back(error.what());
    }
  }
  if (entries_.empty() && !problems_.empty()) fail("no label file can be read: {}", problems_[0]);
  if (entries_.empty()) fail("there is nothing to export: no picture in {} has a label file yet", folder.path());
  number_classes(classes);
  if (!scaled_files_.empty()) {
    notes_.push_back(fmt::format("scaled the shapes of {} made for another size of picture, such as {}",
                                 counted(scaled_files_.size(), "label file"), scaled_files_[0]));
  }
  if (shapes_without_area_ > 0) {
    notes_.push_back("left out " + counted(shapes_without_area_, "shape") +
                     " with no area in the picture, such as points and lines");
  }
}

void LabelExport::add(const LabelFolder& folder, const std::string& picture) {
  const StoredLabels stored = folder.read_fitted(picture);
  if (!stored.problem.empty()) fail("{}", stored.problem);
  if (stored.version.empty()) return;
  if (stored.is_scaled) scaled_files_.push_back(stored.file);
  Findings findings{.caption = stored.labels.caption,
                    .picture = picture,
                    .width = stored.labels.width,
                    .height = stored.labels.height};
  if (findings.width == 0 || findings.height == 0) {
    const Picture pixels = folder.load_picture(picture);
    findings.width = pixels.width();
    findings.height = pixels.height();
  }
  std::map<std::pair<int64_t, std::string>, size_t> grouped;
  for (const LabelShape& shape : stored.labels.shapes) {
    Outline outline = clipped(outline_of(shape), findings.width, findings.height);
    if (outline.empty()) {
      ++shapes_without_area_;
      continue;
    }
    const std::string label = class_of(shape.label);
    size_t place = findings.objects.size();
    if (shape.group) place = grouped.try_emplace({*shape.group, label}, place).first->second;
    if (place == findings.objects.size()) findings.objects.push_back({.label = label});
    findings.objects[place].outlines.push_back(std::move(outline));
    if (is_difficult(shape)) findings.objects[place].is_difficult = true;
  }
  for (FoundObject& object : findings.objects) object.box = box_around(object.outlines);

  const std::string stem = stored.file.substr(0, stored.file.rfind('.'));
  if (stem == picture) {
    notes_.push_back(fmt::format(
        "{0} differs from another picture only in its ending, so its own files are called {0}.txt and {0}.xml; rename "
        "it for a program that pairs files by their stems",
        picture));
  }
  entries_.push_back({stem, std::move(findings)});
}

void LabelExport::number_classes(const std::vector<std::string>& given) {
  std::map<std::string, int> numbers;
  const auto number = [&](const std::string& name) {
    const auto next = static_cast<int>(classes_.size());
    numbers.try_emplace(name, next);
    classes_[next] = name;
  };
  for (const std::string& name : given) number(class_of(name));
  std::set<std::string> others;
  for (const Entry& entry : entries_) {
    for (const FoundObject& object : entry.findings.objects) {
      if (!numbers.contains(object.class_name())) others.insert(object.class_name());
    }
  }
  for (const std::string& name : others) number(name);
  if (!given.empty() && !others.empty()) {
    notes_.push_back("these labels are not in the list of classes, and are numbered after it: " +
                     quoted_list({others.begin(), others.end()}));
  }
  for (Entry& entry : entries_) {
    for (FoundObject& object : entry.findings.objects) object.class_index = numbers.at(object.class_name());
  }
}

std::string LabelExport::coco() const {
  std::string text;
  CocoWriter writer([&](std::string_view piece) { text += piece; }, CocoWriter::Source::kLabelFiles, TaskKind::kSegment,
                    classes_);
  for (const Entry& entry : entries_) writer.add(entry.findings, entry.findings.picture);
  writer.finish(classes_);
  return text;
}

ExportedFiles LabelExport::yolo(bool with_outlines) const {
  ExportedFiles files{{kClassesFile, yolo_classes(classes_)}};
  for (Entry entry : entries_) {
    for (FoundObject& object : entry.findings.objects) {
      if (!with_outlines) object.outlines.clear();
    }
    if (!files.try_emplace(entry.stem + ".txt", yolo_text(entry.findings)).second) {
      fail("the labels of {} would take the place of {}: rename the picture", entry.findings.picture, kClassesFile);
    }
  }
  return files;
}

ExportedFiles LabelExport::yolo_boxes() const { return yolo(/*with_outlines=*/false); }
ExportedFiles LabelExport::yolo_polygons() const { return yolo(/*with_outlines=*/true); }

ExportedFiles LabelExport::voc() const {
  ExportedFiles files;
  for (const Entry& entry : entries_) files[entry.stem + ".xml"] = voc_xml(entry.findings);
  return files;
}

ExportedFiles LabelExport::captions() const {
  ExportedFiles files;
  for (const Entry& entry : entries_) {
    if (!entry.findings.caption.empty()) files[entry.stem + ".txt"] = entry.findings.caption + "\n";
  }
  if (files.empty()) fail("there are no captions to export: no picture has one yet");
  return files;
}

std::string LabelExport::summary() const {
  size_t objects = 0;
  for (const Entry& entry : entries_) objects += entry.findings.objects.size();
  return counted(objects, "object") + " in " + counted(entries_.size(), "picture");
}

}  // namespace pliant
