locals {
  announces_reports = length(var.report_readers) > 0
  # Each has a subscription of the same name: a topic without one drops what it is sent.
  topics       = toset(concat(["uploads", "dead-letters"], local.announces_reports ? ["reports"] : []))
  topic_paths  = { for name, topic in google_pubsub_topic.this : name => "projects/${var.project}/topics/${topic.name}" }
  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_topic" "this" {
  for_each = local.topics
  name     = each.key

  message_storage_policy {
    allowed_persistence_regions = [var.region]
  }

  depends_on = [google_project_service.api]
}

resource "google_pubsub_subscription" "this" {
  for_each                   = local.topics
  name                       = each.key
  topic                      = local.topic_paths[each.key]
  ack_deadline_seconds       = 60
  message_retention_duration = "604800s"

  expiration_policy {
    ttl = "" # never; the default deletes a subscription after 31 idle days
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  dynamic "dead_letter_policy" {
    for_each = each.key == "uploads" ? ["dead-letters"] : []
    content {
      dead_letter_topic     = local.topic_paths[dead_letter_policy.value]
      max_delivery_attempts = 20 # so that an outage of an hour or so makes none
    }
  }
}

resource "google_pubsub_topic_iam_member" "dead_letters" {
  topic  = google_pubsub_topic.this["dead-letters"].name
  role   = "roles/pubsub.publisher"
  member = local.pubsub_agent
}

resource "google_pubsub_subscription_iam_member" "dead_letters" {
  subscription = google_pubsub_subscription.this["uploads"].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
}

data "google_storage_project_service_account" "this" {
  depends_on = [google_project_service.api]
}

resource "google_pubsub_topic_iam_member" "notification" {
  topic  = google_pubsub_topic.this["uploads"].name
  role   = "roles/pubsub.publisher"
  member = "serviceAccount:${data.google_storage_project_service_account.this.email_address}"
}

resource "google_storage_notification" "uploads" {
  bucket             = google_storage_bucket.slides.name
  topic              = local.topic_paths["uploads"]
  event_types        = ["OBJECT_FINALIZE"]
  object_name_prefix = "inbox/"
  payload_format     = "NONE"
  depends_on         = [google_pubsub_topic_iam_member.notification]
}

resource "google_pubsub_subscription_iam_member" "report_reader" {
  for_each     = var.report_readers
  subscription = google_pubsub_subscription.this["reports"].name
  role         = "roles/pubsub.subscriber"
  member       = each.key
}
