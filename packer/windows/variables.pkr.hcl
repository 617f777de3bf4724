variable "iso" {
  description = "The Windows installation ISO"
  type        = string
}

variable "iso_checksum" {
  description = "As Microsoft lists it, such as sha256:…"
  type        = string
}

variable "image_index" {
  description = "The edition, as `dism /Get-WimInfo` numbers it. Windows Server needs one with Desktop Experience"
  type        = number
  default     = 1
}

variable "product_key" {
  description = "Empty for an evaluation or volume ISO"
  type        = string
  default     = ""
}

variable "drivers" {
  description = "The unpacked virtio-win ISO. Empty for emulated devices"
  type        = string
  default     = ""
}

variable "helper" {
  description = "From `deskgate image helper windows deskgate-helper.exe`"
  type        = string
}

variable "installer" {
  description = "Your application's .msi or .exe"
  type        = string
}

variable "installer_arguments" {
  description = "What makes it install without questions"
  type        = string
  default     = "/quiet /norestart"
}

variable "application" {
  description = "The command line that takes the place of the shell"
  type        = string
}

variable "administrator_password" {
  description = "For `deskgate image edit`. Windows Server wants three kinds of character"
  type        = string
  sensitive   = true
}

variable "locale" {
  description = "For the keyboard, numbers and dates: en-US, en-GB, de-DE or fr-FR"
  type        = string
  default     = "en-US"
}

variable "language" {
  description = "The ISO's own"
  type        = string
  default     = "en-US"
}

variable "time_zone" {
  description = "Windows' name for the manifest's, such as W. Europe Standard Time"
  type        = string
  default     = "UTC"
}

variable "accelerator" {
  type    = string
  default = "kvm"
}
