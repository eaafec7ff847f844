# What k8s/google/ingress.yaml asks for by name, and the address of k8s/lis.

resource "google_compute_global_address" "ingress" {
  name       = "cytotriage"
  depends_on = [google_project_service.api]
}

resource "google_certificate_manager_certificate" "ingress" {
  name = replace(var.domain, ".", "-")
  managed {
    domains = [var.domain]
  }
  depends_on = [google_project_service.api]

  lifecycle {
    create_before_destroy = true # one that a map entry names cannot be deleted
  }
}

resource "google_certificate_manager_certificate_map" "ingress" {
  name       = "cytotriage"
  depends_on = [google_project_service.api]
}

resource "google_certificate_manager_certificate_map_entry" "ingress" {
  name         = "cytotriage"
  map          = google_certificate_manager_certificate_map.ingress.name
  hostname     = var.domain
  certificates = [google_certificate_manager_certificate.ingress.id]
}

resource "google_compute_ssl_policy" "ingress" {
  name            = "cytotriage"
  profile         = "RESTRICTED"
  min_tls_version = "TLS_1_2"
  depends_on      = [google_project_service.api]
}

resource "google_compute_security_policy" "ingress" {
  name = "cytotriage"

  dynamic "rule" {
    for_each = chunklist(var.allowed_cidrs, 10) # the most that one rule takes
    content {
      action   = "allow"
      priority = 1000 + rule.key
      match {
        versioned_expr = "SRC_IPS_V1"
        config {
          src_ip_ranges = rule.value
        }
      }
    }
  }

  rule {
    action   = "deny(403)"
    priority = 2147483647
    match {
      versioned_expr = "SRC_IPS_V1"
      config {
        src_ip_ranges = ["*"]
      }
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_compute_address" "lis" {
  count        = min(length(var.lis_cidrs), 1)
  name         = "cytotriage-lis"
  address_type = "INTERNAL"
  subnetwork   = google_compute_subnetwork.nodes.id
}
