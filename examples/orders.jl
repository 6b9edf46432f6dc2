# A Julia program that crashes in compiled code.
@noinline function checkout(ledger, total)
    unsafe_store!(ledger, total)
end

@noinline function order(prices)
    checkout(Ptr{Int}(8), sum(prices))
    println("ordered")
end

order([3, 4])
