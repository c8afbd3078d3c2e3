#include "stages/run_value.h"

#include "base/element.h"
#include "shape/real.h"

namespace pliant {

Shape RunValue::shape() const {
  Shape result;
  for (const Number& size : sizes) result.push_back(size.value);
  return result;
}

size_t RunValue::bytes() const { return static_cast<size_t>(element_count(shape())) * size_of(type); }

Tensor RunValue::known_tensor() const {
  Tensor tensor(type, shape());
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const int64_t element = elements->at(static_cast<size_t>(i)).value;
    is_float(type) ? write_real(type, tensor.data(), i, real_value(element))
                   : write_integer(type, tensor.data(), i, element);
  }
  return tensor;
}

}  // namespace pliant
