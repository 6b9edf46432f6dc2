// Part of jitscope-orc.h: finding the objects that a debugger need not hear of yet.
//
// ORC hands out a symbol only once it has been emitted, and so has all that it refers to. So if
// every symbol of an object leads to a link in progress, no thread can reach the object before that
// link is emitted, and the two can share a rendezvous without any breakpoint being missed.

#ifndef JITSCOPE_ORC_DEPENDENCIES_H
#define JITSCOPE_ORC_DEPENDENCIES_H

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>

#include <vector>

#include "graph.h"

namespace jitscope::detail {

/// The addresses of the symbols that other objects can refer to. An empty symbol is left out, since
/// it may share its address with whatever follows the object.
inline std::vector<uint64_t> definitions(llvm::jitlink::LinkGraph &Graph) {
    std::vector<uint64_t> Addresses;
    for (const auto *Symbol : Graph.defined_symbols()) {
        if (isVisible(*Symbol) && Symbol->getSize() > 0) Addresses.push_back(addressOf(*Symbol));
    }
    return Addresses;
}

/// The unemitted symbols that the graph refers to, if each of its own leads to one; or else none.
inline std::vector<uint64_t> awaited(llvm::jitlink::LinkGraph &Graph,
                                     llvm::function_ref<bool(uint64_t)> IsUnemitted) {
    using llvm::jitlink::Block;
    llvm::DenseSet<const llvm::jitlink::Symbol *> Awaited;
    std::vector<uint64_t> Addresses;
    for (const auto *Symbol : Graph.external_symbols()) {
        if (!IsUnemitted(addressOf(*Symbol))) continue;
        Awaited.insert(Symbol);
        Addresses.push_back(addressOf(*Symbol));
    }
    if (Awaited.empty()) return {};

    llvm::DenseMap<const Block *, std::vector<const Block *>> Users;
    std::vector<const Block *> Work;
    for (const Block *User : Graph.blocks()) {
        for (const auto &Edge : User->edges()) {
            const auto &Target = Edge.getTarget();
            if (Target.isDefined()) {
                Users[&Target.getBlock()].push_back(User);
            } else if (Awaited.contains(&Target)) {
                Work.push_back(User);
            }
        }
    }
    llvm::DenseSet<const Block *> Waiting;
    while (!Work.empty()) {
        const Block *Next = Work.back();
        Work.pop_back();
        if (Waiting.insert(Next).second) llvm::append_range(Work, Users[Next]);
    }

    for (const auto *Symbol : Graph.defined_symbols()) {
        if (isVisible(*Symbol) && !Waiting.contains(&Symbol->getBlock())) return {};
    }
    return Addresses;
}

} // namespace jitscope::detail

#endif // JITSCOPE_ORC_DEPENDENCIES_H
