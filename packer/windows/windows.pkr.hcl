# Nothing connects to the guest, and the guest reaches nothing. It switches itself off when it is done.

locals {
  # Each has its folder of drivers, and Windows 11 installs only with a TPM.
  systems = {
    windows-11          = { drivers = "w11", tpm = true }
    windows-server-2022 = { drivers = "2k22", tpm = false }
    windows-server-2025 = { drivers = "2k25", tpm = false }
  }
  is_virtio        = var.drivers != ""
  desktop_password = "Aa1-${uuidv4()}"

  answers = {
    image_index            = var.image_index
    product_key            = var.product_key
    administrator_password = var.administrator_password
    desktop_password       = local.desktop_password
    locale                 = var.locale
    language               = var.language
    time_zone              = var.time_zone
  }
  xml_answers = {
    for name, text in local.answers : name => replace(replace(replace(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
  }
  batch_values = {
    helper              = basename(var.helper)
    installer           = basename(var.installer)
    installer_arguments = var.installer_arguments
    desktop_password    = local.desktop_password
  }
  texts = {
    "autounattend.xml" = templatefile("autounattend.xml", local.xml_answers)
    "install.cmd"      = templatefile("install.cmd", { for name, text in local.batch_values : name => replace(text, "%", "%%") })
    "user.reg"         = templatefile("user.reg", { application = replace(replace(var.application, "\\", "\\\\"), "\"", "\\\"") })
    "machine.reg"      = file("machine.reg")
    "helper-task.xml"  = file("helper-task.xml")
  }
}

source "qemu" "windows" {
  iso_url      = var.iso
  iso_checksum = var.iso_checksum
  cd_content   = { for name, text in local.texts : name => replace(text, "\n", "\r\n") }

  accelerator       = var.accelerator
  machine_type      = "q35"
  cpu_model         = var.accelerator == "kvm" ? "host" : "Westmere"
  cpus              = 2
  memory            = 4096
  disk_size         = "64G"
  disk_interface    = local.is_virtio ? "virtio" : "ide"
  net_device        = local.is_virtio ? "virtio-net" : "e1000"
  efi_firmware_code = "/usr/share/OVMF/OVMF_CODE_4M.ms.fd"
  efi_firmware_vars = "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"
  qemuargs          = [["-netdev", "user,id=user.0,restrict=on"], ["-rtc", "base=localtime"]]

  # "Press any key to boot from CD" shows for a few seconds.
  boot_wait        = "1s"
  boot_command     = [for _ in range(15) : "<up><wait>"]
  headless         = true
  communicator     = "none"
  shutdown_timeout = "3h"
  vm_name          = "disk.qcow2"
}

build {
  dynamic "source" {
    for_each = local.systems
    labels   = ["qemu.windows"]
    content {
      name             = source.key
      output_directory = "output-${source.key}"
      vtpm             = source.value.tpm
      cd_files = concat([var.helper, var.installer], [
        for driver in ["viostor", "NetKVM", "vioserial"] : "${var.drivers}/${driver}/${source.value.drivers}/amd64/*" if local.is_virtio
      ])
    }
  }
}
