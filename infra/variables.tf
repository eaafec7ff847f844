variable "project" {
  description = "The id of a project that holds nothing else."
  type        = string
}

variable "region" {
  description = "Where slides, results and machines are, such as europe-west4."
  type        = string
}

variable "domain" {
  description = "The dashboard's name, such as cytotriage.lab.example."
  type        = string

  validation {
    condition     = can(regex("^([a-z0-9-]+\\.)+[a-z0-9-]+$", var.domain))
    error_message = "Give the name alone, in lower case: no https:// and no path."
  }
}

variable "allowed_cidrs" {
  description = "The public addresses from which people and programs may reach the dashboard and the API."
  type        = list(string)

  validation {
    condition     = length(var.allowed_cidrs) > 0 && alltrue([for cidr in var.allowed_cidrs : can(cidrhost(cidr, 0))])
    error_message = "Give at least one range, such as 203.0.113.0/24 or 203.0.113.7/32."
  }
}

variable "alert_emails" {
  description = "Who is told of alerts."
  type        = set(string)

  validation {
    condition     = length(var.alert_emails) > 0
    error_message = "Someone must hear of a slide that is stuck."
  }
}

variable "scanners" {
  description = "A name for each scanner. Each gets an identity that can only add objects to the slide bucket."
  type        = set(string)

  validation {
    condition     = alltrue([for name in var.scanners : can(regex("^[a-z0-9-]{0,21}[a-z0-9]$", name))])
    error_message = "A name has up to 22 lower-case letters, digits and hyphens, and does not end in a hyphen."
  }
}

variable "image_tag" {
  description = "Of the images that you push. A tag cannot be pushed twice."
  type        = string
}

variable "gpu_zones" {
  description = "The region's zones that offer NVIDIA L4 GPUs. With none, inference runs on CPUs."
  type        = list(string)
  default     = []
}

variable "settings" {
  description = "Further CYTOTRIAGE_* variables, for every service."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name in keys(var.settings) : startswith(name, "CYTOTRIAGE_") && !can(regex("_(OIDC|WEBHOOK|HL7)_", name))])
    error_message = "Each name starts with CYTOTRIAGE_. Those of sign-in, the webhook and HL7 belong in api_settings."
  }
}

variable "api_settings" {
  description = "Those that only the API may see. The methylation service also gets those of sign-in."
  type        = map(string)
  default     = {}
  sensitive   = true
}

variable "api_files" {
  description = "Files for the API to find in /etc/lab: each one's name there, and its absolute path here."
  type        = map(string)
  default     = {}
}

variable "lis_cidrs" {
  description = "The laboratory system's private addresses, for HL7 over a VPN into the network cytotriage."
  type        = list(string)
  default     = []
}

variable "report_readers" {
  description = "Who may pull announcements of released reports from Pub/Sub, such as serviceAccount:ADDRESS."
  type        = set(string)
  default     = []
}

variable "network_cidr" {
  description = "A private /16 for nodes, pods and databases. It must not overlap a network that you connect by VPN."
  type        = string
  default     = "10.120.0.0/16"

  validation {
    condition     = can(cidrhost(var.network_cidr, 0)) && endswith(var.network_cidr, "/16")
    error_message = "Give a /16, such as 10.120.0.0/16."
  }
}

variable "database_tier" {
  description = "Cloud SQL's machine: cores, then MiB."
  type        = string
  default     = "db-custom-2-7680"
}

variable "max_nodes" {
  description = "For each of the node pools."
  type        = number
  default     = 10
}
