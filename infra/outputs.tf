locals {
  registry = google_artifact_registry_repository.images.registry_uri
  settings = merge(
    var.settings,
    {
      CYTOTRIAGE_BUCKET       = google_storage_bucket.slides.name
      CYTOTRIAGE_WORK_BUCKET  = google_storage_bucket.work.name
      CYTOTRIAGE_SUBSCRIPTION = "projects/${var.project}/subscriptions/${google_pubsub_subscription.this["uploads"].name}"
      CYTOTRIAGE_PUBLIC_URL   = "https://${var.domain}"
    },
    local.announces_reports ? { CYTOTRIAGE_RESULTS_TOPIC = local.topic_paths["reports"] } : {},
  )

  sql          = google_sql_database_instance.this
  redis        = google_redis_instance.this
  database_url = "postgresql://${google_sql_user.this.name}:${random_password.database.result}@${local.sql.private_ip_address}:5432/${google_sql_database.this.name}"
  secrets = {
    connections = {
      CYTOTRIAGE_DATABASE_URL = "${local.database_url}?sslmode=verify-ca&sslrootcert=/etc/cytotriage/postgres.pem"
      CYTOTRIAGE_REDIS_URL    = "rediss://:${local.redis.auth_string}@${local.redis.host}:${local.redis.port}/0?ssl_ca_certs=/etc/cytotriage/redis.pem"
    }
    authorities = {
      "postgres.pem" = join("\n", local.sql.server_ca_cert[*].cert)
      "redis.pem"    = join("\n", local.redis.server_ca_certs[*].cert)
    }
    keda = { connection = "${local.database_url}?sslmode=require" } # its pod has no copy of the authority

    api       = var.api_settings
    sign-in   = { for name, value in var.api_settings : name => value if can(regex("^CYTOTRIAGE_(OIDC|IAP)_", name)) }
    api-files = {} # filled by a patch, since a literal cannot hold a logo
  }
}

output "kustomization" {
  description = "The overlay for this project, with its passwords. `make deploy` applies it."
  sensitive   = true
  value = yamlencode({
    apiVersion = "kustomize.config.k8s.io/v1beta1"
    kind       = "Kustomization"
    namespace  = "cytotriage"
    resources  = ["../overlays/${local.has_gpus ? "gpu" : "cpu"}"]
    components = length(var.lis_cidrs) > 0 ? ["../lis"] : []
    images = [
      for name in ["cytotriage", "cytotriage-gpu"] : { name = name, newName = "${local.registry}/${name}", newTag = var.image_tag }
    ]
    # Their names get a hash of their content, so a change restarts the pods. The quotes keep a value's own.
    configMapGenerator = [
      { name = "settings", behavior = "merge", literals = [for key, value in local.settings : "${key}='${value}'"] },
    ]
    secretGenerator = [
      for name, values in local.secrets : {
        name     = name
        literals = [for key, value in values : "${key}='${value}'"]
        options  = { disableNameSuffixHash = name == "keda" } # Kustomize does not know where KEDA names it
      }
    ]
    patches = concat(
      [
        for service, email in local.service_emails : {
          target = { kind = "ServiceAccount", name = service }
          patch  = jsonencode([{ op = "add", path = "/metadata/annotations/iam.gke.io~1gcp-service-account", value = email }])
        }
      ],
      [{
        target = { kind = "Secret", name = "api-files" }
        patch  = sensitive(jsonencode([{ op = "add", path = "/data", value = { for name, path in var.api_files : name => filebase64(path) } }]))
      }],
      [{
        target = { kind = "NetworkPolicy", name = "databases" }
        patch  = jsonencode([{ op = "replace", path = "/spec/egress/0/to/0/ipBlock/cidr", value = local.ranges.databases }])
      }],
      [
        for lis in google_compute_address.lis : {
          target = { kind = "Service", name = "lis" }
          patch = jsonencode([
            { op = "add", path = "/spec/loadBalancerIP", value = lis.address },
            { op = "add", path = "/spec/loadBalancerSourceRanges", value = var.lis_cidrs },
          ])
        }
      ],
      [
        for _ in google_compute_address.lis : {
          target = { kind = "NetworkPolicy", name = "lis" }
          patch = jsonencode([
            for path in ["/spec/ingress/0/from", "/spec/egress/0/to"] :
            { op = "replace", path = path, value = [for cidr in var.lis_cidrs : { ipBlock = { cidr = cidr } }] }
          ])
        }
      ],
    )
  })
}

output "address" {
  description = "For the domain's A record."
  value       = google_compute_global_address.ingress.address
}

output "lis_address" {
  description = "Where the laboratory system sends its orders, on port 2575."
  value       = one(google_compute_address.lis[*].address)
}

output "registry" {
  description = "Where to push the images."
  value       = local.registry
}

output "bucket" {
  description = "For the uploaders' --bucket."
  value       = google_storage_bucket.slides.name
}

output "scanners" {
  description = "Each scanner's identity."
  value       = local.scanner_emails
}

output "kubectl_context" {
  description = "As `gcloud container clusters get-credentials` names it."
  value       = "gke_${var.project}_${var.region}_${google_container_cluster.this.name}"
}
