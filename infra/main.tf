# One laboratory's cytotriage, alone in its Google Cloud project. docs/deploy.md has the steps.

terraform {
  required_version = ">= 1.9"

  required_providers {
    google = { source = "hashicorp/google", version = "~> 7.33" }
    random = { source = "hashicorp/random", version = "~> 3.9" }
  }

  # The state holds the database's and Redis's passwords.
  backend "gcs" {}
}

provider "google" {
  project = var.project
  region  = var.region
}

resource "google_project_service" "api" {
  for_each = toset([
    "artifactregistry", "certificatemanager", "compute", "container", "dns", "iam", "iamcredentials", "logging",
    "monitoring", "pubsub", "redis", "servicenetworking", "sqladmin", "storage",
  ])
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

data "google_project" "this" {}
