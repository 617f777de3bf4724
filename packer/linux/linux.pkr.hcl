# Debian 12 with an application whose installer needs a running system. Build with -parallel-builds=1:
# the first build makes the system from Debian's packages, and the second boots it to run the installer.

variable "image" {
  description = "A folder from `deskgate image new`, with files/ and perhaps provision.sh"
  type        = string
}

variable "installer" {
  description = "A folder with install.sh, which runs as root, in that folder, with no network"
  type        = string
}

variable "helper" {
  description = "From `deskgate image helper linux deskgate-helper`"
  type        = string
}

variable "packages" {
  type    = list(string)
  default = []
}

variable "keyboard" {
  type    = string
  default = "us"
}

variable "accelerator" {
  type    = string
  default = "kvm"
}

locals {
  work = abspath("work-linux")
}

source "null" "system" {
  communicator = "none"
}

source "qemu" "linux" {
  iso_url      = "${local.work}/disk.qcow2"
  iso_checksum = "none"
  disk_image   = true
  cd_files     = ["${var.installer}/*"]

  accelerator      = var.accelerator
  memory           = 1024
  skip_resize_disk = true
  qemuargs = [
    ["-netdev", "user,id=user.0,restrict=on"],
    ["-smbios", "type=1,sku=deskgate-install"],
    ["-serial", "file:${local.work}/install.log"],
    ["-device", "virtio-net,netdev=user.0"],
    ["-device", "virtio-keyboard"],
    ["-device", "virtio-tablet"],
  ]

  # Nothing is typed, and a quick installer has switched the guest off before Packer would connect.
  disable_vnc      = true
  headless         = true
  communicator     = "none"
  shutdown_timeout = "1h"
  output_directory = "output-linux"
  vm_name          = "disk.qcow2"
}

build {
  sources = ["source.null.system"]

  provisioner "shell-local" {
    # As arguments, so that no shell reads them.
    execute_command = concat(
      ["bash", "{{.Script}}", "${path.root}/../../golden-images/base/build.sh", var.image, var.helper, local.work, var.keyboard],
      var.packages,
    )
    script = "${path.root}/system.sh"
  }
}

build {
  sources = ["source.qemu.linux"]

  post-processor "shell-local" {
    execute_command = ["bash", "{{.Script}}", local.work]
    script          = "${path.root}/installed.sh"
  }
}
