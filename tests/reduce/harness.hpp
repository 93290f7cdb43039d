// Makes inputs, and runs them through every instruction set that this CPU has.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "reduce/instruction_sets.hpp"
#include "reference.hpp"

using convoke::kernels::InstructionSet;
using reference::Bytes;

struct Problem {
  size_t count() const { return sources[0].size() / convoke::type_info(dtype).size; }
  Bytes reference_result() const { return reference::reduce(dtype, op, sources, divisor); }
  convoke::ReduceKernel kernel(const InstructionSet& set) const {
    return (*set.kernels)[dtype].reduce[op];
  }
  Bytes result(const InstructionSet& set) const;

  convoke_dtype dtype;
  convoke_op op;
  std::vector<Bytes> sources;
  uint32_t divisor = 1;
};

std::vector<InstructionSet> supported_sets();
std::vector<convoke_dtype> all_types();
void for_each_type_and_operator(const std::function<void(convoke_dtype, convoke_op)>& visit);

// Names the first element that differs, and its inputs.
void require_same(const Problem& problem, const InstructionSet& set, const Bytes& actual,
                  const Bytes& expected);
void require_on_every_set(const Problem& problem, const Bytes& expected);
void require_reference_result(const Problem& problem);

// The type's edges, with both signs: zero, subnormals, one, the extremes, infinity and NaNs. A
// complex type gives those of a component.
std::vector<uint64_t> special_values(convoke_dtype dtype);

// Lays out the low `size` bytes of each value.
Bytes pack(const std::vector<uint64_t>& values, size_t size);
size_t component_size(convoke_dtype dtype);

// Mostly values near one, so that long folds stay finite, among special values and random bits.
std::vector<Bytes> random_sources(convoke_dtype dtype, size_t sources, size_t count,
                                  std::mt19937_64& random);
