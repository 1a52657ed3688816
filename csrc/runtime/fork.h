// Keeps OpenMP's pool of threads usable across fork().
#pragma once

namespace bten::cpu {

// Whether this process may have inherited a pool without its threads. Waiting for those would hang.
bool may_have_dead_pool();

}  // namespace bten::cpu
