//! Calls of any signature, and memory for their arguments.

use jitscope::{Argument, ErrorKind, ExecutorAddr};

use crate::{c, in_each_executor};

#[test]
fn arguments_of_each_kind_arrive_in_order_beyond_the_registers() {
    in_each_executor(|session| {
        // Nine and ten pairs, so that both an odd and an even number of words are on the stack.
        for extra in ["", ", int odd"] {
            let pairs: Vec<_> = (0..10).map(|n| format!("long i{n}, double d{n}")).collect();
            let sum: String =
                (0..10).map(|n| format!("sum = sum * 3 + i{n}; sum = sum * 3 + d{n};")).collect();
            let text = format!(
                "double mixed({}, float last{extra}) {{
                    if ((long)__builtin_frame_address(0) % 16) return -1;
                    double sum = 0; {sum} return sum + last; }}",
                pairs.join(", ")
            );
            let module = session.link(c("mixed", &text)).unwrap();
            let pair = |n: i32| [Argument::from(-n), (f64::from(n) + 0.5).into()];
            let mut arguments: Vec<_> = (0..10).flat_map(pair).chain([0.25f32.into()]).collect();
            arguments.extend((!extra.is_empty()).then_some(Argument::from(1)));
            let expected =
                (0..10).map(f64::from).fold(0.0, |sum, n| (sum * 3.0 - n) * 3.0 + n + 0.5);
            let returned = session.invoke(session.lookup("mixed").unwrap(), &arguments).unwrap();
            assert_eq!(returned.f64(), expected + 0.25);
            session.unload(module, jitscope::AutoRegister::On).unwrap();
        }
        let text = "float half(float x) { return x / 2; }
                    long eighth(long a, long b, long c, long d, long e, long f, long g, long h) { return h - g; }";
        session.link(c("others", text)).unwrap();
        assert_eq!(
            session.invoke(session.lookup("half").unwrap(), &[3f32.into()]).unwrap().f32(),
            1.5
        );
        assert_eq!(session.call("eighth", &[0, 0, 0, 0, 0, 0, 2, 9]).unwrap(), 7);
    });
}

#[test]
fn strings_go_to_a_variadic_function_and_come_back() {
    in_each_executor(|session| {
        let (buffer, format) =
            (session.allocate(32).unwrap(), session.allocate_copy(b"%.1f %d").unwrap());
        let arguments = [buffer.into(), 32.into(), format.into(), 2.5.into(), (-7).into()];
        let length = session.invoke(session.lookup("snprintf").unwrap(), &arguments).unwrap();
        assert_eq!(
            session.read(buffer, length.integer() as i32 as usize + 1).unwrap(),
            b"2.5 -7\0"
        );
        session.write(buffer, b"12\0").unwrap();
        assert_eq!(session.call("atoi", &[buffer.0]).unwrap() as i32, 12);

        session.free(buffer).unwrap();
        for refused in [
            session.free(buffer),
            session.free(ExecutorAddr(format.0 + 1)),
            session.allocate(usize::MAX).map(drop),
        ] {
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::Refused);
        }
    });
}
