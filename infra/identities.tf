# tests/deploy runs each service with these grants and no others.

locals {
  services = toset(["dispatcher", "tiler", "inference", "aggregator", "api", "methylation", "expire"])
  # Spelt out, so that a plan, and a test against a mock, shows who is granted what.
  email_domain   = "${var.project}.iam.gserviceaccount.com"
  service_emails = { for name, each in google_service_account.service : name => "${each.account_id}@${local.email_domain}" }
  scanner_emails = { for name, each in google_service_account.scanner : name => "${each.account_id}@${local.email_domain}" }

  buckets = { slides = google_storage_bucket.slides.name, work = google_storage_bucket.work.name }
  bucket_grants = {
    for grant in [
      { service = "dispatcher", bucket = "slides", role = "objectViewer", prefixes = [] },
      { service = "dispatcher", bucket = "slides", role = "objectUser", prefixes = ["inbox/heartbeats/"] },
      { service = "dispatcher", bucket = "slides", role = "legacyBucketReader", prefixes = [] }, # for doctor
      { service = "dispatcher", bucket = "work", role = "objectUser", prefixes = [] },
      { service = "tiler", bucket = "slides", role = "objectViewer", prefixes = [] },
      { service = "tiler", bucket = "work", role = "objectCreator", prefixes = ["candidates/"] },
      { service = "inference", bucket = "work", role = "objectViewer", prefixes = [] },
      { service = "api", bucket = "slides", role = "objectViewer", prefixes = [] },
      { service = "api", bucket = "slides", role = "objectCreator", prefixes = [] },
      { service = "expire", bucket = "slides", role = "objectUser", prefixes = [] },
      { service = "expire", bucket = "work", role = "objectViewer", prefixes = [] }, # for restore
      { service = "expire", bucket = "work", role = "objectCreator", prefixes = ["removals/"] },
    ] : "${grant.service} ${grant.bucket} ${grant.role}" => grant
  }
}

resource "google_service_account" "service" {
  for_each   = local.services
  account_id = "cytotriage-${each.key}"
  depends_on = [google_project_service.api]
}

resource "google_service_account_iam_member" "workload_identity" {
  for_each           = local.services
  service_account_id = google_service_account.service[each.key].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "serviceAccount:${google_container_cluster.this.workload_identity_config[0].workload_pool}[cytotriage/${each.key}]"
}

resource "google_storage_bucket_iam_member" "service" {
  for_each = local.bucket_grants
  bucket   = local.buckets[each.value.bucket]
  role     = "roles/storage.${each.value.role}"
  member   = "serviceAccount:${local.service_emails[each.value.service]}"

  dynamic "condition" {
    for_each = each.value.prefixes
    content {
      title      = "Only ${condition.value}"
      expression = "resource.name.startsWith('projects/_/buckets/${local.buckets[each.value.bucket]}/objects/${condition.value}')"
    }
  }
}

resource "google_pubsub_subscription_iam_member" "dispatcher" {
  for_each     = toset(["subscriber", "viewer"]) # the second for doctor
  subscription = google_pubsub_subscription.this["uploads"].name
  role         = "roles/pubsub.${each.key}"
  member       = "serviceAccount:${local.service_emails["dispatcher"]}"
}

resource "google_pubsub_topic_iam_member" "api" {
  count  = local.announces_reports ? 1 : 0
  topic  = google_pubsub_topic.this["reports"].name
  role   = "roles/pubsub.publisher"
  member = "serviceAccount:${local.service_emails["api"]}"
}

resource "google_service_account" "scanner" {
  for_each   = var.scanners
  account_id = "scanner-${each.key}"
  depends_on = [google_project_service.api]
}

resource "google_storage_bucket_iam_member" "scanner" {
  for_each = var.scanners
  bucket   = google_storage_bucket.slides.name
  role     = "roles/storage.objectCreator"
  member   = "serviceAccount:${local.scanner_emails[each.key]}"
}

resource "google_service_account" "nodes" {
  account_id = "cytotriage-nodes"
  depends_on = [google_project_service.api]
}

resource "google_project_iam_member" "nodes" {
  project = var.project
  role    = "roles/container.defaultNodeServiceAccount" # logs and metrics
  member  = "serviceAccount:${google_service_account.nodes.email}"
}

resource "google_artifact_registry_repository_iam_member" "nodes" {
  repository = google_artifact_registry_repository.images.name
  location   = var.region
  role       = "roles/artifactregistry.reader"
  member     = "serviceAccount:${google_service_account.nodes.email}"
}
