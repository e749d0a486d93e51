//! A spare sandbox's wait. Its call only runs if no mount has moved or fallen away meanwhile.

use std::io::{self, Write};
use std::os::fd::OwnedFd;

use super::init;
use super::wire::{Channel, Failure, Order, Program, Step};

pub fn for_program(channel: &Channel) -> Result<(), Failure> {
    match next_order(channel, &mounts()?)? {
        (Order::Run(program), streams) => init::run(channel, streams, &program, || Ok(())),
        _ => Err("it is no program").step("read the order"),
    }
}

pub fn for_cue(
    channel: &Channel,
    mut streams: Vec<OwnedFd>,
    program: &Program,
) -> Result<(), Failure> {
    let before = mounts()?;
    let (input, mut feed) = io::pipe().step("make a pipe")?;
    streams.insert(0, input.into());
    init::run(channel, streams, program, move || match next_order(channel, &before)? {
        (Order::Cue(cue), _) => feed
            .write_all(cue.as_bytes())
            .map_err(|_| Failure::stale("its shell ended as it waited")),
        _ => Err("it is no cue").step("read the order"),
    })
}

fn next_order(channel: &Channel, before: &[u8]) -> Result<(Order, Vec<OwnedFd>), Failure> {
    let order = channel.receive().step("read the order")?;
    let order = order.ok_or("Backstay hung up").step("read the order")?;
    if mounts()? != before {
        return Err(Failure::stale("its mounts changed as it waited"));
    }
    Ok(order)
}

fn mounts() -> Result<Vec<u8>, Failure> {
    std::fs::read("/proc/self/mountinfo").step("list the mounts")
}
