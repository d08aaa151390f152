#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    pgleash_engine::fuzz::check(data);
    pgleash_wire::fuzz::check(data);
});
