#include "ops/segment/known_indices.h"

#include <c10/core/CPUAllocator.h>
#include <pthread.h>

#include <list>
#include <mutex>

#include "ops/common/copies.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/row_operands.h"
#include "runtime/allocator.h"
#include "runtime/same_indices.h"

namespace bten::ops {

namespace {

// The newest few indices are kept whatever their size, and older ones while all are small.
constexpr size_t kAlwaysKept = 8, kMostKept = 64, kMostPartners = 3;
constexpr int64_t kMostKeptValues = int64_t{1} << 24;

struct Entry {
  std::shared_ptr<KnownIndex> index;
  // Of the tensor that it was copied from. The entry goes when that memory does.
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  const void *allocation, *first_value;
};

// Neither is ever destroyed, since tensors are still freed while the process exits. The mutex is
// never held during a kernel.
std::list<Entry>& entries = *new std::list<Entry>;  // the newest first
std::mutex& entries_mutex = *new std::mutex;

[[maybe_unused]] const int kKnownIndexForkHandlers = pthread_atfork(
    [] { entries_mutex.lock(); }, [] { entries_mutex.unlock(); }, [] { entries_mutex.unlock(); });

void forget_and_free(void* allocation) {
  {
    const std::lock_guard lock(entries_mutex);
    entries.remove_if([=](const Entry& entry) { return entry.allocation == allocation; });
  }
  free_cpu_block(allocation);
}

// torch recognises shared and lazily copied memory by its deleter, so only the plain ones are
// replaced. An entry for other memory, such as NumPy's, goes at the next lookup.
void watch(c10::StorageImpl& storage) {
  c10::DataPtr& memory = storage._mutable_data_ptr_no_checks();
  for (const c10::DeleterFnPtr plain :
       {c10::GetDefaultCPUAllocator()->raw_deleter(), free_cpu_block}) {
    std::ignore = memory.compare_exchange_deleter(plain, forget_and_free);
  }
}

void forget_expired() {
  entries.remove_if([](const Entry& entry) { return entry.storage.expired(); });
}

std::vector<std::shared_ptr<KnownIndex>> of_length(int64_t length) {
  std::vector<std::shared_ptr<KnownIndex>> found;
  const std::lock_guard lock(entries_mutex);
  forget_expired();
  for (const Entry& entry : entries) {
    if (entry.index->values.numel() == length) found.push_back(entry.index);
  }
  return found;
}

void mark_as_used(const std::shared_ptr<KnownIndex>& index) {
  const std::lock_guard lock(entries_mutex);
  const auto entry = std::ranges::find(entries, index, &Entry::index);
  if (entry != entries.end()) entries.splice(entries.begin(), entries, entry);
}

void keep(const std::shared_ptr<KnownIndex>& index, const Tensor& original) {
  const void* first_value = original.const_data_ptr();
  const std::lock_guard lock(entries_mutex);
  watch(*original.storage().unsafeGetStorageImpl());
  // The caller has written another graph over that one.
  entries.remove_if([&](const Entry& entry) {
    return entry.first_value == first_value && entry.index->values.numel() == original.numel();
  });
  entries.push_front(
      {index, original.storage().getWeakStorageImpl(), original.storage().data(), first_value});
  size_t count = 0;
  int64_t values = 0;
  entries.remove_if([&](const Entry& entry) {
    values += entry.index->values.numel() + entry.index->bound;  // a group has an offset
    return ++count > kAlwaysKept && (count > kMostKept || values > kMostKeptValues);
  });
}

std::atomic<uint64_t> indices_so_far = 0;

}  // namespace

KnownIndex::KnownIndex(Tensor values, int64_t bound)
    : values(std::move(values)), bound(bound), number_(++indices_so_far) {}

Grouping KnownIndex::grouping(int64_t bound, c10::function_ref<Grouping()> make) {
  std::unique_lock lock(entries_mutex);
  if (grouping_.offsets.defined() && grouping_.offsets.numel() == bound + 1) return grouping_;
  lock.unlock();
  const Grouping made = make();
  lock.lock();
  return grouping_ = made;
}

Tensor KnownIndex::partner(const KnownIndex& other, c10::function_ref<Tensor()> make) {
  std::unique_lock lock(entries_mutex);
  for (const auto& [number, rows] : partners_) {
    if (number == other.number_) return rows;
  }
  lock.unlock();
  const Tensor made = make();
  lock.lock();
  if (partners_.size() == kMostPartners) partners_.erase(partners_.begin());
  return partners_.emplace_back(other.number_, made).second;
}

Tensor KnownIndex::entries_of_edges(c10::function_ref<Tensor()> make) {
  std::unique_lock lock(entries_mutex);
  if (entries_of_edges_.defined()) return entries_of_edges_;
  lock.unlock();
  const Tensor made = make();
  lock.lock();
  return entries_of_edges_ = made;
}

Tensor KnownIndex::ordered_weights(OpContext& context, const Tensor& weights,
                                   c10::function_ref<Tensor()> make) {
  const std::string_view bytes(bytes_to_read(weights), weights.nbytes());
  std::unique_lock lock(entries_mutex);
  auto kept = weights_;
  lock.unlock();
  if (kept.given.defined() && kept.given.sizes() == weights.sizes() &&
      kept.given.scalar_type() == weights.scalar_type() &&
      cpu::same_bytes(bytes.data(), bytes_to_read(kept.given), std::ssize(bytes))) {
    return kept.ordered;
  }
  // Weights that change at every step are not worth copying, and a sample tells most of them.
  constexpr size_t kSampledBytes = 256;
  const uint64_t sample = std::hash<std::string_view>{}(bytes.substr(0, kSampledBytes));
  const bool may_be_constant = sample == kept.sample && !kept.given.defined();
  kept = {sample, may_be_constant ? clone(context, weights) : Tensor(),
          may_be_constant ? make() : Tensor()};
  lock.lock();
  std::swap(weights_, kept);
  return weights_.ordered;
}

std::shared_ptr<KnownIndex> know(OpContext& context, const EdgeEnds& ends) {
  const Tensor index = contiguous(context, ends.index);
  const auto check = [&] { check_values(context, index, ends.name, {.bound = ends.rows}); };
  for (const auto& known : of_length(index.numel())) {
    if (!cpu::same_indices(index_array(index), known->values.const_data_ptr<int32_t>(),
                           index.numel()))
      continue;
    if (ends.rows < known->bound) check();
    mark_as_used(known);
    return known;
  }
  check();
  auto known = std::make_shared<KnownIndex>(cast_copy(context, index, at::kInt), ends.rows);
  keep(known, ends.index);
  return known;
}

int64_t known_index_count() {
  const std::lock_guard lock(entries_mutex);
  return std::ssize(entries);
}

}  // namespace bten::ops
