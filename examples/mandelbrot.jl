function escape_time(c)
    z = zero(c)
    for step in 1:2000
        z = z * z + c
        abs2(z) > 4 && return step
    end
    0
end

@noinline row(y) = sum(x -> escape_time(complex(x, y)), -2:0.002:1)
@noinline picture() = sum(row, -1:0.002:1)

println(picture())
