# Cloud Monitoring evaluates the rules that any other Prometheus would load.

locals {
  rule_files = [for name in ["alerts", "alerts-gke"] : yamldecode(file("${path.module}/../monitoring/${name}.yaml"))]
  alerts     = { for rule in flatten(local.rule_files[*].groups[*].rules) : rule.alert => rule }
}

resource "google_monitoring_notification_channel" "email" {
  for_each     = var.alert_emails
  display_name = each.key
  type         = "email"
  labels       = { email_address = each.key }
  depends_on   = [google_project_service.api]
}

resource "google_monitoring_alert_policy" "this" {
  for_each              = local.alerts
  display_name          = each.key
  combiner              = "OR"
  severity              = upper(each.value.labels.severity)
  notification_channels = values(google_monitoring_notification_channel.email)[*].id

  conditions {
    display_name = each.value.annotations.summary
    condition_prometheus_query_language {
      query                     = each.value.expr
      duration                  = "${tonumber(trimsuffix(each.value["for"], "m")) * 60}s"
      evaluation_interval       = "60s"
      disable_metric_validation = true # no pod has sent any yet
    }
  }

  documentation {
    content = "${each.value.annotations.summary} See ${each.value.annotations.runbook}."
  }
}
