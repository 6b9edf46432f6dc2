// Part of jitscope-orc.h: reading a link graph, in every release of LLVM.

#ifndef JITSCOPE_ORC_GRAPH_H
#define JITSCOPE_ORC_GRAPH_H

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>

#include <cstdint>

namespace jitscope::detail {

/// Where a block or a symbol lies.
template <typename Placed> uint64_t addressOf(const Placed &It) {
#if LLVM_VERSION_MAJOR >= 14
    return It.getAddress().getValue();
#else
    return It.getAddress();
#endif
}

inline llvm::StringRef nameOf(const llvm::jitlink::Symbol &Symbol) {
#if LLVM_VERSION_MAJOR >= 20
    return Symbol.hasName() ? *Symbol.getName() : "";
#else
    return Symbol.getName();
#endif
}

/// Whether other objects can refer to it.
inline bool isVisible(const llvm::jitlink::Symbol &Symbol) {
    return Symbol.getScope() != llvm::jitlink::Scope::Local;
}

} // namespace jitscope::detail

#endif // JITSCOPE_ORC_GRAPH_H
