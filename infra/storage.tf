resource "google_storage_bucket" "slides" {
  name                        = "${var.project}-slides"
  force_destroy               = false # so it cannot be deleted while it holds a slide
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  soft_delete_policy {
    retention_duration_seconds = 30 * 86400
  }

  # Every class is read at once; the colder ones charge for it. No rule deletes a slide or a manifest.
  dynamic "lifecycle_rule" {
    for_each = { NEARLINE = 30, COLDLINE = 90, ARCHIVE = 365 }
    content {
      action {
        type          = "SetStorageClass"
        storage_class = lifecycle_rule.key
      }
      condition {
        age            = lifecycle_rule.value
        matches_prefix = ["slides/"]
      }
    }
  }

  # Those that piled up while no dispatcher ran.
  lifecycle_rule {
    action {
      type = "Delete"
    }
    condition {
      age            = 2
      matches_prefix = ["inbox/heartbeats/"]
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_storage_bucket" "work" {
  name                        = "${var.project}-work"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  # Candidates live for seconds, and the default would keep and bill each for a week.
  soft_delete_policy {
    retention_duration_seconds = 0
  }

  # A backstop to the dispatcher, which deletes them once they are scored. Models stay.
  lifecycle_rule {
    action {
      type = "Delete"
    }
    condition {
      age            = 30
      matches_prefix = ["candidates/"]
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_artifact_registry_repository" "images" {
  repository_id = "cytotriage"
  location      = var.region
  format        = "DOCKER"

  docker_config {
    immutable_tags = true
  }

  depends_on = [google_project_service.api]
}
