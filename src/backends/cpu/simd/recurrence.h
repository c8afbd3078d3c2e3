#pragma once

#include <cstdint>

// The inner loops of a recurrent layer: see RecurrenceLoops in plan/routines/host.h.
namespace pliant::cpu {

void multiply_by_vector(const float* matrix, const float* vector, int64_t rows, int64_t columns, float* products);
void sigmoid_in_place(float* values, int64_t count);
void tanh_in_place(float* values, int64_t count);

}  // namespace pliant::cpu
