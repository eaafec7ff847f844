locals {
  has_gpus = length(var.gpu_zones) > 0
  node_pools = merge(
    {
      steady = { machine = "e2-standard-4", min_nodes = 2, is_spot = false, zones = null, gpus = [] }
      spot   = { machine = "n2d-standard-4", min_nodes = 0, is_spot = true, zones = null, gpus = [] }
    },
    local.has_gpus ? {
      gpu = { machine = "g2-standard-4", min_nodes = 0, is_spot = true, zones = var.gpu_zones, gpus = ["nvidia-l4"] }
    } : {},
  )
}

resource "google_container_cluster" "this" {
  name                     = "cytotriage"
  location                 = var.region
  network                  = google_compute_network.this.id
  subnetwork               = google_compute_subnetwork.nodes.id
  datapath_provider        = "ADVANCED_DATAPATH" # enforces network policies
  remove_default_node_pool = true
  initial_node_count       = 1

  # Of the first pool, which is removed at once.
  node_config {
    service_account = google_service_account.nodes.email
    disk_size_gb    = 30
  }

  release_channel {
    channel = "REGULAR"
  }

  ip_allocation_policy {
    cluster_secondary_range_name  = "pods"
    services_secondary_range_name = "services"
  }

  private_cluster_config {
    enable_private_nodes    = true
    enable_private_endpoint = true
    master_ipv4_cidr_block  = local.ranges.control_plane
  }

  master_authorized_networks_config {}

  # kubectl comes through Google's front end, which asks IAM first.
  control_plane_endpoints_config {
    dns_endpoint_config {
      allow_external_traffic = true
    }
  }

  workload_identity_config {
    workload_pool = "${var.project}.svc.id.goog"
  }

  gateway_api_config {
    channel = "CHANNEL_STANDARD"
  }

  monitoring_config {
    enable_components = ["SYSTEM_COMPONENTS"]
    managed_prometheus {
      enabled = true
    }
  }

  depends_on = [google_project_iam_member.nodes]

  lifecycle {
    ignore_changes = [node_config]
  }
}

resource "google_container_node_pool" "this" {
  for_each       = local.node_pools
  name           = each.key
  cluster        = google_container_cluster.this.id
  node_locations = each.value.zones
  # In each zone. The autoscaler adds a node only for a pod that waits, and removes those that are spare.
  initial_node_count = min(each.value.min_nodes, 1)

  autoscaling {
    total_min_node_count = each.value.min_nodes
    total_max_node_count = var.max_nodes
    location_policy      = each.value.is_spot ? "ANY" : "BALANCED"
  }

  node_config {
    machine_type    = each.value.machine
    spot            = each.value.is_spot
    disk_size_gb    = 200 # about half is left for pods' copies of slides
    disk_type       = each.value.is_spot ? "pd-balanced" : "pd-standard"
    service_account = google_service_account.nodes.email
    oauth_scopes    = ["https://www.googleapis.com/auth/cloud-platform"]
    tags            = ["cytotriage"]

    workload_metadata_config {
      mode = "GKE_METADATA"
    }

    shielded_instance_config {
      enable_secure_boot = true
    }

    dynamic "taint" {
      for_each = each.value.is_spot ? ["cloud.google.com/gke-spot"] : []
      content {
        key    = taint.value
        value  = "true"
        effect = "NO_SCHEDULE"
      }
    }

    dynamic "guest_accelerator" {
      for_each = each.value.gpus
      content {
        type  = guest_accelerator.value
        count = 1
        gpu_driver_installation_config {
          gpu_driver_version = "LATEST"
        }
      }
    }
  }

  lifecycle {
    ignore_changes = [initial_node_count]
  }
}

# The control plane asks KEDA for metrics and admission. By default it reaches only ports 443 and 10250 of private nodes.
resource "google_compute_firewall" "keda" {
  name          = "cytotriage-keda"
  network       = google_compute_network.this.id
  source_ranges = [local.ranges.control_plane]
  target_tags   = ["cytotriage"]

  allow {
    protocol = "tcp"
    ports    = ["6443", "9443"]
  }
}
