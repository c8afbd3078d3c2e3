#include "serve/grpc/inference_messages.h"

#include <protozero/pbf_writer.hpp>

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/unicode.h"
#include "formats/onnx/message.h"
#include "serve/kserve/tensors.h"

namespace pliant::serve {
namespace {

using onnx::Message;

template <typename T>
void push_bounded(std::vector<T>& list, T item, std::string_view what) {
  if (list.size() == kMostItems) fail("the request has over {} {}", kMostItems, what);
  list.push_back(std::move(item));
}

/// An entry of map<string, InferParameter>. A value that is not a whole number is 0.
std::pair<std::string, int64_t> read_parameter(std::string_view bytes) {
  enum { kKey = 1, kValue = 2, kInt64 = 2, kUint64 = 5 };
  std::pair<std::string, int64_t> parameter;
  for (Message entry(bytes); entry.next();) {
    if (entry.field() == kKey) parameter.first = entry.text();
    if (entry.field() != kValue) continue;
    for (Message value(entry.bytes()); value.next();) {
      if (value.field() == kInt64 || value.field() == kUint64) parameter.second = value.integer();
    }
  }
  return parameter;
}

Elements read_contents(std::string_view bytes) {
  enum { kBools = 1, kInts, kInt64s, kUints, kUint64s, kFloats, kDoubles };
  Elements elements;
  for (Message contents(bytes); contents.next();) {
    const uint32_t field = contents.field();
    std::vector<int64_t> wholes;
    std::vector<float> floats;
    std::vector<double> doubles;
    if (field <= kUint64s) contents.append_integers(wholes);
    if (field == kFloats) contents.append_reals(floats);
    if (field == kDoubles) contents.append_reals(doubles);
    for (const int64_t value : wholes)
      field == kUint64s ? elements.add(static_cast<uint64_t>(value)) : elements.add(value);
    for (const float value : floats) elements.add(double{value});
    for (const double value : doubles) elements.add(value);
  }
  return elements;
}

void read_input(std::string_view bytes, const std::string_view* raw, const std::shared_ptr<const void>& owner,
                Inference& request) {
  enum { kName = 1, kDatatype, kShape, kParameters, kContents };
  std::string name;
  std::string_view datatype;
  std::string_view contents;
  Shape shape;
  for (Message input(bytes); input.next();) {
    switch (input.field()) {
      case kName: name = input.text(); break;
      case kDatatype: datatype = input.bytes(); break;
      case kShape: input.append_integers(shape); break;
      case kParameters: check_tensor_parameter(read_parameter(input.bytes()).first); break;
      case kContents: contents = input.bytes(); break;
      default: break;
    }
  }
  const InputHeader header = read_header(name, datatype, std::move(shape));
  if (raw != nullptr && !contents.empty()) fail("the input '{}' has both contents and raw_input_contents", name);
  add_input(request, name,
            raw != nullptr ? tensor_of_bytes(header, *raw, owner) : read_contents(contents).tensor(header));
}

WantedOutput read_output(std::string_view bytes) {
  enum { kName = 1, kParameters };
  WantedOutput wanted;
  for (Message output(bytes); output.next();) {
    if (output.field() == kName) wanted.name = output.text();
    if (output.field() != kParameters) continue;
    const auto [name, value] = read_parameter(output.bytes());
    check_tensor_parameter(name);
    if (name == "classification") wanted.classes = value;
  }
  return wanted;
}

/// What precedes `length` bytes of a field.
std::string field_start(uint32_t field, size_t length) {
  std::string start;
  protozero::write_varint(std::back_inserter(start), field << 3 | 2);
  protozero::write_varint(std::back_inserter(start), length);
  return start;
}

enum ResponseField { kModelName = 1, kModelVersion, kId, kResponseParameters, kOutputs, kRawOutputs };
enum StreamResponseField { kErrorMessage = 1, kInferResponse };

/// Triton says so in a request's last answer on a stream, and clients wait for it. Here each request has one answer.
void mark_as_final(protozero::pbf_writer& response) {
  enum { kKey = 1, kValue = 2, kBool = 1 };
  protozero::pbf_writer entry(response, kResponseParameters);
  entry.add_string(kKey, "triton_final_response");
  protozero::pbf_writer(entry, kValue).add_bool(kBool, true);
}

}  // namespace

Pieces pieces_of(std::string message) {
  const auto kept = std::make_shared<const std::string>(std::move(message));
  return {{*kept}, kept};
}

Inference read_infer_request(std::string_view message, const std::shared_ptr<const void>& owner, std::string& id) {
  enum { kModel = 1, kVersion, kRequestId, kParameters, kInputs, kWanted, kRawInputs };
  Inference request;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> raw;
  try {
    for (Message fields(message); fields.next();) {
      switch (fields.field()) {
        case kModel: request.model = fields.text(); break;
        case kVersion: request.version = fields.text(); break;
        case kRequestId: id = fields.text(); break;
        case kInputs: push_bounded(inputs, fields.bytes(), "inputs"); break;
        case kWanted: push_bounded(request.outputs, read_output(fields.bytes()), "outputs"); break;
        case kRawInputs: push_bounded(raw, fields.bytes(), "raw_input_contents"); break;
        case kParameters: {
          const auto [name, value] = read_parameter(fields.bytes());
          set_request_parameter(request, name, value);
          break;
        }
        default: break;
      }
    }
  } catch (const Error& error) {
    fail_again(error, "the request cannot be read: {}", error.what());
  }
  if (!raw.empty() && raw.size() != inputs.size()) {
    fail("the request has {} inputs and {} raw_input_contents", inputs.size(), raw.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) read_input(inputs[i], raw.empty() ? nullptr : &raw[i], owner, request);
  return request;
}

Pieces write_infer_response(Answer answer, const std::string& id, bool is_streamed) {
  enum { kName = 1, kDatatype, kShape };
  struct Kept {
    Answer answer;
    std::string head;
    std::vector<std::string> starts;
  };
  const auto kept = std::make_shared<Kept>(Kept{std::move(answer)});
  protozero::pbf_writer response(kept->head);
  response.add_string(kModelName, valid_utf8(kept->answer.model));
  response.add_string(kModelVersion, kept->answer.version);
  response.add_string(kId, id);
  if (is_streamed) mark_as_final(response);
  size_t raw_bytes = 0;
  for (const Output& output : kept->answer.outputs) {
    protozero::pbf_writer tensor(response, kOutputs);
    tensor.add_string(kName, valid_utf8(output.name));
    tensor.add_string(kDatatype, std::string(output.datatype()));
    tensor.add_packed_int64(kShape, output.shape.begin(), output.shape.end());
    raw_bytes +=
        kept->starts.emplace_back(field_start(kRawOutputs, output.tensor.bytes())).size() + output.tensor.bytes();
  }
  if (kept->head.size() + raw_bytes > INT32_MAX - 16) fail("the outputs take over 2 GB, which gRPC cannot send");
  if (is_streamed) kept->head.insert(0, field_start(kInferResponse, kept->head.size() + raw_bytes));

  Pieces message{{kept->head}, kept};
  for (size_t i = 0; i < kept->starts.size(); ++i) {
    const Tensor& tensor = kept->answer.outputs[i].tensor;
    message.pieces.emplace_back(kept->starts[i]);
    message.pieces.emplace_back(static_cast<const char*>(tensor.data()), tensor.bytes());
  }
  return message;
}

Pieces write_stream_error(const std::string& message, const std::string& id) {
  std::string bytes;
  protozero::pbf_writer response(bytes);
  response.add_string(kErrorMessage, valid_utf8(message));
  protozero::pbf_writer(response, kInferResponse).add_string(kId, id);
  return pieces_of(std::move(bytes));
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  for (const char32_t letter : decode_utf8(text)) append_utf8(valid, letter);
  return valid;
}

}  // namespace pliant::serve
