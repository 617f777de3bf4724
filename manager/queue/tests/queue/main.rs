mod intake;
mod progress;
mod review;
