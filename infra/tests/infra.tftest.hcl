# Against a mock of Google's provider: this checks what is asked for, and not that Google grants it.
# tests/deploy goes on from the states of the runs `cpu` and `gpu`.

mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123456789" }
  }
  mock_data "google_storage_project_service_account" {
    defaults = { email_address = "storage-agent@example.com" }
  }
  mock_resource "google_compute_network" {
    defaults = { id = "projects/lab-project/global/networks/cytotriage" }
  }
  mock_resource "google_compute_address" {
    defaults = { address = "10.77.0.9" }
  }
  mock_resource "google_service_account" {
    defaults = { name = "projects/lab-project/serviceAccounts/someone@lab-project.iam.gserviceaccount.com" }
  }
  mock_resource "google_artifact_registry_repository" {
    defaults = { registry_uri = "images.example/lab-project/cytotriage" }
  }
  mock_resource "google_sql_database_instance" {
    defaults = {
      private_ip_address = "10.77.16.3"
      server_ca_cert = [
        { cert = "POSTGRES\nAUTHORITY", common_name = "", create_time = "", expiration_time = "", sha1_fingerprint = "" },
      ]
    }
  }
  mock_resource "google_redis_instance" {
    defaults = {
      host        = "10.77.17.4"
      port        = 6378
      auth_string = "5c1d0b6e-8f2a-4c57-9d3b-7a0e4f61c2b8"
      server_ca_certs = [
        { cert = "REDIS\nAUTHORITY", create_time = "", expire_time = "", serial_number = "", sha1_fingerprint = "" },
      ]
    }
  }
}

variables {
  project       = "lab-project"
  region        = "europe-west4"
  domain        = "cytotriage.lab.example"
  allowed_cidrs = ["203.0.113.0/24"]
  alert_emails  = ["operator@lab.example"]
  scanners      = ["s360", "s60"]
  image_tag     = "1"
  network_cidr  = "10.77.0.0/16"
}

run "cpu" {
  variables {
    settings = {
      CYTOTRIAGE_ACCESSION_PATTERN = "^C\\d\\d-\\d+"
      CYTOTRIAGE_MODEL             = "/models/own"
      CYTOTRIAGE_TIME_ZONE         = "Europe/Vienna"
    }
    api_settings = {
      CYTOTRIAGE_OIDC_ISSUER        = "https://id.lab.example"
      CYTOTRIAGE_OIDC_CLIENT_ID     = "cytotriage"
      CYTOTRIAGE_OIDC_CLIENT_SECRET = "\"a='b'\""
      CYTOTRIAGE_IAP_AUDIENCE       = "/projects/1/global/backendServices/2,/projects/1/global/backendServices/3"
      CYTOTRIAGE_HL7_ORDERS         = "mllp://0.0.0.0:2575"
      CYTOTRIAGE_HL7_TRUST_NETWORK  = "true"
      CYTOTRIAGE_HL7_PROFILE        = "/etc/lab/hl7.toml"
    }
    api_files      = { "hl7.toml" = "tests/hl7.toml", "logo.png" = "tests/logo.png" }
    lis_cidrs      = ["192.168.5.0/24"]
    report_readers = ["serviceAccount:lis@lab-project.iam.gserviceaccount.com"]
  }

  assert {
    condition = alltrue([
      for bucket in [google_storage_bucket.slides, google_storage_bucket.work] :
      bucket.public_access_prevention == "enforced" && bucket.uniform_bucket_level_access
    ])
    error_message = "A bucket could be made public."
  }
  assert {
    condition = toset(flatten([
      for rule in concat(google_storage_bucket.slides.lifecycle_rule, google_storage_bucket.work.lifecycle_rule) :
      coalescelist(one(rule.condition).matches_prefix, ["everything"]) if one(rule.action).type == "Delete"
    ])) == toset(["inbox/heartbeats/", "candidates/"])
    error_message = "A lifecycle rule deletes slides, manifests or models."
  }
  assert {
    condition = alltrue([
      for each in google_pubsub_subscription.this :
      each.expiration_policy[0].ttl == "" && each.retry_policy[0].minimum_backoff == "10s"
    ])
    error_message = "A subscription expires, or redelivers at once."
  }
  assert {
    condition = (
      google_pubsub_subscription.this["uploads"].dead_letter_policy[0].dead_letter_topic == google_pubsub_subscription.this["dead-letters"].topic
      && google_pubsub_topic_iam_member.dead_letters.topic == "dead-letters"
      && google_pubsub_subscription_iam_member.dead_letters.subscription == "uploads"
      && alltrue([
        for grant in [google_pubsub_topic_iam_member.dead_letters, google_pubsub_subscription_iam_member.dead_letters] :
        grant.member == "serviceAccount:service-123456789@gcp-sa-pubsub.iam.gserviceaccount.com"
      ])
    )
    error_message = "Dead letters would not be forwarded, or not be kept."
  }
  assert {
    condition = (
      google_storage_notification.uploads.topic == google_pubsub_subscription.this["uploads"].topic
      && google_pubsub_topic_iam_member.notification.topic == "uploads"
      && google_pubsub_topic_iam_member.notification.member == "serviceAccount:storage-agent@example.com"
    )
    error_message = "The bucket cannot tell the dispatcher of uploads."
  }
  assert {
    condition = alltrue([
      for each in google_sql_database_instance.this.settings :
      each.backup_configuration[0].enabled && each.backup_configuration[0].point_in_time_recovery_enabled
      && each.deletion_protection_enabled
      && !each.ip_configuration[0].ipv4_enabled && each.ip_configuration[0].ssl_mode == "ENCRYPTED_ONLY"
    ])
    error_message = "The database is not backed up, not protected, or not private."
  }
  assert {
    condition     = google_redis_instance.this.redis_configs["maxmemory-policy"] == "noeviction"
    error_message = "Redis may drop a queue."
  }
  assert {
    condition = (
      toset(values(google_storage_bucket_iam_member.scanner)[*].role) == toset(["roles/storage.objectCreator"])
      && length(toset(values(google_storage_bucket_iam_member.scanner)[*].member)) == 2
    )
    error_message = "Scanners share an identity, or can do more than create."
  }
  assert {
    condition = alltrue([
      for pool in google_container_node_pool.this :
      pool.node_config[0].workload_metadata_config[0].mode == "GKE_METADATA" && length(pool.node_config[0].guest_accelerator) == 0
    ])
    error_message = "A pod could take its node's identity, or there is a GPU that nobody asked for."
  }
  assert {
    condition = {
      for rule in google_compute_security_policy.ingress.rule : rule.action => one(rule.match[0].config[0].src_ip_ranges)
    } == { "allow" = "203.0.113.0/24", "deny(403)" = "*" }
    error_message = "The dashboard is open to other addresses than those allowed."
  }
  assert {
    condition = (
      google_monitoring_alert_policy.this["SlideStuck"].conditions[0].condition_prometheus_query_language[0].duration == "300s"
      && alltrue([for each in google_monitoring_alert_policy.this : length(each.notification_channels) == 1])
    )
    error_message = "An alert has lost its delay, or tells nobody."
  }
}

run "gpu" {
  variables {
    gpu_zones = ["europe-west4-a"]
  }
  assert {
    condition = (
      google_container_node_pool.this["gpu"].node_config[0].spot
      && google_container_node_pool.this["gpu"].autoscaling[0].total_min_node_count == 0
      && google_container_node_pool.this["gpu"].initial_node_count == 0
    )
    error_message = "GPUs would be paid for while idle, or in full."
  }
}

run "mistakes" {
  command = plan
  variables {
    domain        = "https://cytotriage.lab.example"
    allowed_cidrs = ["203.0.113.7"]
    alert_emails  = []
    scanners      = ["NanoZoomer S360"]
    settings      = { CYTOTRIAGE_OIDC_CLIENT_SECRET = "for all to read" }
  }
  expect_failures = [var.domain, var.allowed_cidrs, var.alert_emails, var.scanners, var.settings]
}
