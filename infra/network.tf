locals {
  ranges = {
    nodes         = cidrsubnet(var.network_cidr, 6, 0)
    control_plane = cidrsubnet(var.network_cidr, 12, 64)
    databases     = cidrsubnet(var.network_cidr, 4, 1)
    services      = cidrsubnet(var.network_cidr, 4, 2)
    pods          = cidrsubnet(var.network_cidr, 1, 1)
  }
  google_apis_cidr = "199.36.153.8/30" # private.googleapis.com
}

resource "google_compute_network" "this" {
  name                    = "cytotriage"
  auto_create_subnetworks = false
  depends_on              = [google_project_service.api]
}

resource "google_compute_subnetwork" "nodes" {
  name                     = "cytotriage"
  network                  = google_compute_network.this.id
  ip_cidr_range            = local.ranges.nodes
  private_ip_google_access = true

  dynamic "secondary_ip_range" {
    for_each = toset(["pods", "services"])
    content {
      range_name    = secondary_ip_range.key
      ip_cidr_range = local.ranges[secondary_ip_range.key]
    }
  }
}

resource "google_compute_global_address" "databases" {
  name          = "cytotriage-databases"
  network       = google_compute_network.this.id
  purpose       = "VPC_PEERING"
  address_type  = "INTERNAL"
  address       = cidrhost(local.ranges.databases, 0)
  prefix_length = split("/", local.ranges.databases)[1]
}

resource "google_service_networking_connection" "databases" {
  network                 = google_compute_network.this.id
  service                 = "servicenetworking.googleapis.com"
  reserved_peering_ranges = [google_compute_global_address.databases.name]
}

# Nodes have no public address. This is for KEDA's images, the identity provider and the webhook.
resource "google_compute_router" "this" {
  name    = "cytotriage"
  network = google_compute_network.this.id
}

resource "google_compute_router_nat" "this" {
  name                               = "cytotriage"
  router                             = google_compute_router.this.name
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
}

# Google's APIs at four fixed addresses, so that a network policy can allow them and not the internet.
resource "google_dns_managed_zone" "google_apis" {
  name       = "google-apis"
  dns_name   = "googleapis.com."
  visibility = "private"

  private_visibility_config {
    networks {
      network_url = google_compute_network.this.id
    }
  }
}

resource "google_dns_record_set" "google_apis" {
  for_each = {
    A     = { name = "private", values = [for host in range(4) : cidrhost(local.google_apis_cidr, host)] }
    CNAME = { name = "*", values = ["private.googleapis.com."] }
  }
  managed_zone = google_dns_managed_zone.google_apis.name
  name         = "${each.value.name}.googleapis.com."
  type         = each.key
  rrdatas      = each.value.values
  ttl          = 300
}
