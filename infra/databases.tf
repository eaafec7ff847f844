resource "google_sql_database_instance" "this" {
  name                = "cytotriage"
  database_version    = "POSTGRES_17"
  deletion_protection = true

  settings {
    edition                     = "ENTERPRISE"
    tier                        = var.database_tier
    availability_type           = "REGIONAL"
    disk_size                   = 20
    disk_autoresize             = true
    deletion_protection_enabled = true
    retain_backups_on_delete    = true

    backup_configuration {
      enabled                        = true
      point_in_time_recovery_enabled = true
      transaction_log_retention_days = 7
      location                       = var.region
      backup_retention_settings {
        retained_backups = 30
      }
    }

    ip_configuration {
      ipv4_enabled    = false
      private_network = google_compute_network.this.id
      ssl_mode        = "ENCRYPTED_ONLY"
    }

    database_flags {
      name  = "max_connections"
      value = "400"
    }

    # An error's detail quotes the row, and so an accession.
    database_flags {
      name  = "log_error_verbosity"
      value = "terse"
    }
  }

  depends_on = [google_service_networking_connection.databases]

  lifecycle {
    ignore_changes = [settings[0].disk_size] # it grows by itself, and cannot shrink
  }
}

resource "google_sql_database" "this" {
  name            = "cytotriage"
  instance        = google_sql_database_instance.this.name
  deletion_policy = "ABANDON" # the instance's protection does not cover it
}

resource "random_password" "database" {
  length  = 40
  special = false # it goes into a URL
}

resource "google_sql_user" "this" {
  name            = "cytotriage"
  instance        = google_sql_database_instance.this.name
  password        = random_password.database.result
  deletion_policy = "ABANDON"
}

# It holds no state, so it needs no replica and no persistence.
resource "google_redis_instance" "this" {
  name                    = "cytotriage"
  tier                    = "BASIC"
  memory_size_gb          = 1
  redis_version           = "REDIS_7_2"
  redis_configs           = { maxmemory-policy = "noeviction" }
  authorized_network      = google_compute_network.this.id
  connect_mode            = "PRIVATE_SERVICE_ACCESS"
  auth_enabled            = true
  transit_encryption_mode = "SERVER_AUTHENTICATION"
  depends_on              = [google_service_networking_connection.databases]
}
