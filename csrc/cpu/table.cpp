#include "cpu/kernels.h"

namespace bten::cpu::BTEN_ISA {

constinit const Backend kBackend{.device = DeviceKind::Cpu, BTEN_FOR_EACH_ENTRY(BTEN_TABLE_ENTRY)};

}  // namespace bten::cpu::BTEN_ISA
