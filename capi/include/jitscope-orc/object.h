// Part of jitscope-orc.h: finding where JITLink puts each part of an ELF file.
//
// A link graph keeps no section numbers, and joins the sections that share a name. But it starts
// with one block for each section, and until the first pass that block still points into the file.

#ifndef JITSCOPE_ORC_OBJECT_H
#define JITSCOPE_ORC_OBJECT_H

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/Object/ELF.h>

#include <map>
#include <string>
#include <vector>

#include "../jitscope.h"
#include "graph.h"

namespace jitscope::detail {

inline llvm::Error error(const llvm::Twine &Message) {
    return llvm::make_error<llvm::StringError>("jitscope: " + Message,
                                               llvm::inconvertibleErrorCode());
}

/// The value, or else an empty one. JITLink has read the same tables, and reports their faults.
template <typename T> T orEmpty(llvm::Expected<T> Outcome) {
    if (Outcome) return std::move(*Outcome);
    llvm::consumeError(Outcome.takeError());
    return {};
}

/// An object file that is being linked. It is valid until the link has been emitted.
class ObjectFile {
    using Block = llvm::jitlink::Block;
    using Elf = llvm::object::ELF64LEFile;

public:
    /// A graph that was not made from an ELF file has nothing to register.
    ObjectFile(llvm::jitlink::LinkGraph &Graph, llvm::MemoryBufferRef File) : File(File) {
        const llvm::StringRef Bytes = File.getBuffer();
        // The magic number, and then the marks of 64 bits and little-endian.
        if (Bytes.size() < sizeof(Elf::Elf_Ehdr) || Bytes.take_front(6) != "\177ELF\2\1") return;
        const Elf Parsed = llvm::cantFail(Elf::create(Bytes));
        Headers = orEmpty(Parsed.sections());
        for (const Elf::Elf_Shdr &Header : Headers) {
            if (Header.sh_type != llvm::ELF::SHT_SYMTAB) continue;
            Symbols = orEmpty(Parsed.symbols(&Header));
            Names = orEmpty(Parsed.getStringTableForSymtab(Header));
        }
        matchByContent(Graph);
        matchZeroFill(Graph, Parsed);
    }

    /// Notes the addresses of the blocks that have survived dead-stripping, and of the symbols
    /// that the file leaves to the linker. Those must have been resolved.
    void readAddresses(llvm::jitlink::LinkGraph &Graph) {
        for (const Block *Each : Graph.blocks()) {
            const auto Found = Sections.find(Each);
            if (Found == Sections.end() || Each->getSize() != Headers[Found->second].sh_size) {
                continue;
            }
            Addresses.resize(Headers.size());
            Addresses[Found->second] = addressOf(*Each);
        }
        for (const auto *Symbol : Graph.external_symbols()) {
            Resolved[nameOf(*Symbol)] = addressOf(*Symbol);
        }
        for (const auto *Symbol : Graph.defined_symbols()) {
            const bool MayBeCommon = isVisible(*Symbol) && Symbol->getBlock().isZeroFill();
            if (MayBeCommon) Resolved[nameOf(*Symbol)] = addressOf(*Symbol);
        }
    }

    /// Registers the object for the next flush. It gives null if nothing of it is loaded.
    llvm::Expected<jitscope_registration *> registerPending() const {
        jitscope_registration *Registration = nullptr;
        if (Addresses.empty()) return Registration;
        std::string Copy = withResolvedSymbols();
        const jitscope_status Status = jitscope_register_object(
            Copy.data(), Copy.size(), Addresses.data(), Addresses.size(), Pending, &Registration);
        if (Status == JITSCOPE_OK) return Registration;

        // What cannot be merged with other objects may still do as an entry of its own.
        const std::string Cause = jitscope_last_error();
        Copy = withSectionAddresses();
        if (jitscope_register_elf(Copy.data(), Copy.size(), Pending, &Registration)) {
            return error("debuggers will not see " + File.getBufferIdentifier() + ": " + Cause);
        }
        return Registration;
    }

private:
    static constexpr jitscope_auto_register Pending = JITSCOPE_AUTO_REGISTER_OFF;

    /// A thread-local section is only a template, with no address that a debugger could use.
    bool isLoaded(size_t Index) const {
        const uint64_t Kind = Headers[Index].sh_flags & (llvm::ELF::SHF_ALLOC | llvm::ELF::SHF_TLS);
        return Kind == llvm::ELF::SHF_ALLOC && Headers[Index].sh_size > 0;
    }

    bool isZeroFill(size_t Index) const {
        return Index < Headers.size() && Headers[Index].sh_type == llvm::ELF::SHT_NOBITS;
    }

    void matchByContent(llvm::jitlink::LinkGraph &Graph) {
        llvm::DenseMap<const char *, size_t> ByContent;
        for (size_t Index = 0; Index < Headers.size(); Index++) {
            if (!isLoaded(Index) || isZeroFill(Index)) continue;
            ByContent[File.getBufferStart() + Headers[Index].sh_offset] = Index;
        }
        for (const Block *Each : Graph.blocks()) {
            if (Each->isZeroFill() || Each->getSize() == 0) continue;
            if (const size_t Index = ByContent.lookup(Each->getContent().data())) {
                Sections[Each] = Index;
            }
        }
    }

    /// A block of zeros points nowhere. It is known by its section's name, and where several
    /// sections have that, by a symbol in it.
    void matchZeroFill(llvm::jitlink::LinkGraph &Graph, const Elf &Parsed) {
        // Zero, which is no section's number, stands for a name that is not unique.
        std::map<std::pair<llvm::StringRef, llvm::StringRef>, size_t> ByNames;
        const auto Add = [&](size_t Index, llvm::StringRef Symbol) {
            if (!isZeroFill(Index) || !isLoaded(Index)) return;
            const llvm::StringRef Section = orEmpty(Parsed.getSectionName(Headers[Index]));
            const auto Entry = ByNames.try_emplace({Section, Symbol}, Index).first;
            if (Entry->second != Index) Entry->second = 0;
        };
        for (size_t Index = 0; Index < Headers.size(); Index++) Add(Index, "");
        for (const Elf::Elf_Sym &Symbol : Symbols) {
            Add(Symbol.st_shndx, orEmpty(Symbol.getName(Names)));
        }

        const auto Match = [&](const Block &Zeros, llvm::StringRef Symbol) {
            const auto Found = ByNames.find({Zeros.getSection().getName(), Symbol});
            if (Found != ByNames.end() && Found->second) Sections[&Zeros] = Found->second;
        };
        for (const auto *Symbol : Graph.defined_symbols()) {
            if (!Symbol->getBlock().isZeroFill()) continue;
            Match(Symbol->getBlock(), "");
            Match(Symbol->getBlock(), nameOf(*Symbol));
        }
    }

    /// The record in `Copy` that is `Original` in the file.
    template <typename Record> Record &inCopy(std::string &Copy, const Record &Original) const {
        const auto Offset = reinterpret_cast<const char *>(&Original) - File.getBufferStart();
        return *reinterpret_cast<Record *>(Copy.data() + Offset);
    }

    /// DWARF may describe a variable that lies in no section of the file, as a lazy function's does
    /// its module's globals. This gives such symbols their addresses, which would otherwise be
    /// zero.
    std::string withResolvedSymbols() const {
        std::string Copy = File.getBuffer().str();
        for (const Elf::Elf_Sym &Symbol : Symbols) {
            const bool IsHere = Symbol.st_shndx < Addresses.size() && Addresses[Symbol.st_shndx];
            const bool MayBeData = Symbol.getType() <= llvm::ELF::STT_OBJECT;
            if (IsHere || !MayBeData || !Symbol.isExternal()) continue;
            if (const uint64_t Address = Resolved.lookup(orEmpty(Symbol.getName(Names)))) {
                inCopy(Copy, Symbol).st_shndx = llvm::ELF::SHN_ABS;
                inCopy(Copy, Symbol).st_value = Address;
            }
        }
        return Copy;
    }

    std::string withSectionAddresses() const {
        std::string Copy = File.getBuffer().str();
        for (size_t Index = 0; Index < Headers.size(); Index++) {
            inCopy(Copy, Headers[Index]).sh_addr = Addresses[Index];
        }
        return Copy;
    }

    llvm::MemoryBufferRef File;
    llvm::ArrayRef<Elf::Elf_Shdr> Headers;
    llvm::ArrayRef<Elf::Elf_Sym> Symbols;
    llvm::StringRef Names;
    /// The number of the section that each block was made from.
    llvm::DenseMap<const Block *, size_t> Sections;
    /// By section number, or empty if no section is loaded.
    std::vector<uint64_t> Addresses;
    llvm::StringMap<uint64_t> Resolved;
};

} // namespace jitscope::detail

#endif // JITSCOPE_ORC_OBJECT_H
