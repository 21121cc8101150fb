use std::sync::{Arc, Mutex};

use pjrt_cpu::{Host, Program, Result, Shape, Transfer};

use crate::backend;

/// Three times over, feeds a pair in and its square out. Then sends the last pair, and receives its result.
const STREAM: &str = "HloModule stream
more { state = (s32[], f32[2], token[]) parameter(0) i = s32[] get-tuple-element(state), index=0
  three = s32[] constant(3) ROOT less = pred[] compare(i, three), direction=LT }
step {
  state = (s32[], f32[2], token[]) parameter(0)
  fed = (f32[2], token[]) infeed(state#2)
  square = f32[2] multiply(fed#0, fed#0)
  out = token[] outfeed(square, fed#1), outfeed_shape=f32[2]
  one = s32[] constant(1)
  next = s32[] add(state#0, one)
  ROOT new = (s32[], f32[2], token[]) tuple(next, fed#0, out)
}
ENTRY main {
  start = token[] after-all()
  zero = s32[] constant(0)
  x = f32[2] parameter(0)
  first = (s32[], f32[2], token[]) tuple(zero, x, start)
  last = (s32[], f32[2], token[]) while(first), condition=more, body=step
  send = (f32[2], u32[], token[]) send(last#1, last#2), channel_id=4, is_host_transfer=true
  sent = token[] send-done(send), channel_id=4, is_host_transfer=true
  recv = (f32[2], u32[], token[]) recv(sent), channel_id=5, is_host_transfer=true
  got = (f32[2], token[]) recv-done(recv), channel_id=5, is_host_transfer=true
  ROOT y = f32[2] get-tuple-element(got), index=0
}";

/// Gives pairs of the number of transfers so far, and notes the channel and the first element of every transfer.
#[derive(Default)]
struct Counter(Mutex<Vec<(Option<i64>, f32)>>);

impl Host for Counter {
    fn take(&self, transfer: Transfer, _: &Shape, bytes: &[u8]) -> Result<()> {
        self.0.lock().unwrap().push((transfer.channel, f32::from_le_bytes(bytes[..4].try_into().unwrap())));
        Ok(())
    }

    fn give(&self, transfer: Transfer, shape: &Shape, bytes: &mut [u8]) -> Result<()> {
        let count = self.0.lock().unwrap().len() as f32;
        bytes.copy_from_slice(&count.to_le_bytes().repeat(shape.count()));
        self.take(transfer, shape, bytes)
    }
}

#[test]
fn transfers_reach_the_host_in_the_order_of_the_program() {
    let (executable, host) = (backend().compile(Program::detect(STREAM)).unwrap(), Arc::new(Counter::default()));
    let results = executable.run_with_host([&[0f32; 2]], host.clone()).unwrap();
    let feeds = [0.0, 0.0, 2.0, 4.0, 4.0, 16.0].map(|value| (None, value));
    assert_eq!(*host.0.lock().unwrap(), [&feeds[..], &[(Some(4), 4.0), (Some(5), 7.0)]].concat());
    assert_eq!(results[0].as_slice::<f32>().unwrap(), [7.0; 2]);
    assert!(executable.run([&[0f32; 2]]).unwrap_err().message().contains("no host"));
}
