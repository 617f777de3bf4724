mod by_name;
mod learn;
mod outline;
mod window;
