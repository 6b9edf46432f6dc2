// jitscope for LLVM's ORC: gdb, lldb and perf for the objects that JITLink links in this process.
//
//     if (llvm::Error Failure = jitscope::enableDebuggerSupport(*Jit)) return Failure;
//
// It is all in headers, so that it is compiled against your LLVM: release 13 or later, with C++17.

#ifndef JITSCOPE_ORC_H
#define JITSCOPE_ORC_H

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <memory>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "jitscope-orc/dependencies.h"
#include "jitscope-orc/object.h"
#include "jitscope.h"

namespace jitscope {

/// Registers each ELF object that an ObjectLinkingLayer links, for as long as its resource tracker
/// keeps it. The layer's executor must be this process, which addDebuggerPlugin checks.
class DebuggerPlugin : public llvm::orc::ObjectLinkingLayer::Plugin {
    using Responsibility = llvm::orc::MaterializationResponsibility;
    using LinkGraph = llvm::jitlink::LinkGraph;
    using ResourceKey = llvm::orc::ResourceKey;

public:
    /// `When` is LLVM's AutoRegisterCode. With it on, a debugger knows all code before that can
    /// run. With it off, it learns of new code at the next jitscope_flush.
    explicit DebuggerPlugin(jitscope_auto_register When = JITSCOPE_AUTO_REGISTER_ON)
        : FlushesItself(When != JITSCOPE_AUTO_REGISTER_OFF) {
        // LLVM has the two symbols too, and a plain lldb watches only one pair.
        jitscope_borrow_rendezvous();
    }

    ~DebuggerPlugin() override {
        for (auto &[Key, Registrations] : Registered) unregister(Registrations);
    }

    void notifyMaterializing(Responsibility &MR, LinkGraph &Graph, llvm::jitlink::JITLinkContext &,
                             llvm::MemoryBufferRef File) override {
        auto New = std::make_unique<Link>(Link{{Graph, File}, {}, {}});
        const std::lock_guard Lock(Mutex);
        Links[&MR] = std::move(New);
    }

    void modifyPassConfig(Responsibility &MR, LinkGraph &,
                          llvm::jitlink::PassConfiguration &Passes) override {
        const std::lock_guard Lock(Mutex);
        const auto Found = Links.find(&MR);
        if (Found == Links.end()) return;
        Link *This = Found->second.get();

        Passes.PostAllocationPasses.push_back([this, This](LinkGraph &Graph) {
            const std::lock_guard Lock(Mutex);
            This->Defined = detail::definitions(Graph);
            Unemitted.insert(This->Defined.begin(), This->Defined.end());
            return llvm::Error::success();
        });
        // Initializers are a way into the object that its graph need not show.
        const bool MayWait = FlushesItself && !MR.getInitializerSymbol();
        Passes.PreFixupPasses.push_back([this, This, MayWait](LinkGraph &Graph) {
            This->Object.readAddresses(Graph);
            if (!MayWait) return llvm::Error::success();
            This->Awaited = detail::awaited(Graph, [this](uint64_t Symbol) {
                const std::lock_guard Lock(Mutex);
                return Unemitted.count(Symbol) > 0;
            });
            return llvm::Error::success();
        });
    }

    // This is the first moment at which the code is final, so that a breakpoint stays in it.
    llvm::Error notifyEmitted(Responsibility &MR) override {
        const std::unique_ptr<Link> This = take(MR);
        if (!This) return llvm::Error::success();
        llvm::Expected<jitscope_registration *> Registration = This->Object.registerPending();
        llvm::Error Outcome = Registration ? track(MR, *Registration) : llvm::Error::success();
        finish(*This);
        // Code that cannot be described can still run.
        if (!Registration) {
            MR.getTargetJITDylib().getExecutionSession().reportError(Registration.takeError());
        }
        return Outcome;
    }

    llvm::Error notifyFailed(Responsibility &MR) override {
        if (const std::unique_ptr<Link> This = take(MR)) finish(*This);
        return llvm::Error::success();
    }

#if LLVM_VERSION_MAJOR >= 16
    llvm::Error notifyRemovingResources(llvm::orc::JITDylib &, ResourceKey Key) override {
#else
    llvm::Error notifyRemovingResources(ResourceKey Key) override {
#endif
        unregister(take(Key));
        return llvm::Error::success();
    }

#if LLVM_VERSION_MAJOR >= 16
    void notifyTransferringResources(llvm::orc::JITDylib &, ResourceKey To,
                                     ResourceKey From) override {
#else
    void notifyTransferringResources(ResourceKey To, ResourceKey From) override {
#endif
        const RegistrationList Moved = take(From);
        const std::lock_guard Lock(Mutex);
        if (!Moved.empty()) llvm::append_range(Registered[To], Moved);
    }

private:
    using RegistrationList = std::vector<jitscope_registration *>;

    /// An object on its way through JITLink.
    struct Link {
        detail::ObjectFile Object;
        /// The addresses of the symbols that it gives to other objects.
        std::vector<uint64_t> Defined;
        /// Other objects' symbols. While all of them are unemitted, none of this object can run.
        std::vector<uint64_t> Awaited;
    };

    std::unique_ptr<Link> take(Responsibility &MR) {
        const std::lock_guard Lock(Mutex);
        std::unique_ptr<Link> Taken = std::move(Links[&MR]);
        Links.erase(&MR);
        return Taken;
    }

    RegistrationList take(ResourceKey Key) {
        const std::lock_guard Lock(Mutex);
        RegistrationList Taken = std::move(Registered[Key]);
        Registered.erase(Key);
        return Taken;
    }

    /// Ties a registration to the object's resource tracker, or ends it if that has been removed.
    llvm::Error track(Responsibility &MR, jitscope_registration *Registration) {
        if (!Registration) return llvm::Error::success();
        llvm::Error Failure = MR.withResourceKeyDo([&](ResourceKey Key) {
            const std::lock_guard Lock(Mutex);
            Registered[Key].push_back(Registration);
        });
        if (Failure) unregister({Registration});
        return Failure;
    }

    /// Flushes, unless the object cannot run until a link finishes that will then see to it.
    void finish(const Link &This) {
        std::unique_lock Lock(Mutex);
        for (const uint64_t Symbol : This.Defined) Unemitted.erase(Symbol);
        const auto IsUnemitted = [this](uint64_t Symbol) { return Unemitted.count(Symbol) > 0; };
        const bool CanWait = !This.Awaited.empty() && llvm::all_of(This.Awaited, IsUnemitted);
        Lock.unlock();
        if (FlushesItself && !CanWait) jitscope_flush();
    }

    /// This never waits for the host's flush, because ORC frees the memory next.
    static void unregister(const RegistrationList &Registrations) {
        const bool AsBatch = Registrations.size() > 1;
        const auto When = AsBatch ? JITSCOPE_AUTO_REGISTER_OFF : JITSCOPE_AUTO_REGISTER_ON;
        for (jitscope_registration *Each : Registrations) {
            jitscope_unregister(Each, When, nullptr, nullptr);
        }
        if (AsBatch) jitscope_flush();
    }

    const bool FlushesItself;
    /// For the three below. It is never held while ORC or jitscope is called.
    std::mutex Mutex;
    llvm::DenseMap<Responsibility *, std::unique_ptr<Link>> Links;
    /// What the links in progress define.
    std::unordered_set<uint64_t> Unemitted;
    llvm::DenseMap<ResourceKey, RegistrationList> Registered;
};

/// Adds a DebuggerPlugin to `Layer`. Fails unless that links ELF with JITLink, for this process.
inline llvm::Error addDebuggerPlugin(llvm::orc::ObjectLayer &Layer,
                                     jitscope_auto_register When = JITSCOPE_AUTO_REGISTER_ON) {
    auto *Linker = llvm::dyn_cast<llvm::orc::ObjectLinkingLayer>(&Layer);
    if (!Linker) {
        return detail::error("the JIT does not link with JITLink; give it an ObjectLinkingLayer");
    }
    auto &Executor = Layer.getExecutionSession().getExecutorProcessControl();
    if (!Executor.getTargetTriple().isOSBinFormatELF()) {
        return detail::error("the JIT is for " + Executor.getTargetTriple().str() + ", not ELF");
    }
    // Only an executor in this process is the context of its own calls to the controller.
    const auto &[Dispatch, Context] = Executor.getJITDispatchInfo();
    if (Context.getValue() != reinterpret_cast<uintptr_t>(&Executor)) {
        return detail::error("the JIT runs its code in another process; use LLVM's debugger "
                             "support, and debug that process with `jitscope gdb`");
    }
    Linker->addPlugin(std::make_unique<DebuggerPlugin>(When));
    return llvm::Error::success();
}

/// Takes the place of llvm::orc::enableDebuggerSupport.
inline llvm::Error enableDebuggerSupport(llvm::orc::LLJIT &Jit) {
    return addDebuggerPlugin(Jit.getObjLinkingLayer());
}

} // namespace jitscope

#endif // JITSCOPE_ORC_H
