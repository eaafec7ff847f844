"""The API's methods, by name."""

from cytotriage.apps.api.services import access, cases, cells, images, laboratory, quality, scans, staining
from cytotriage.apps.web.rpc import methods_of

METHODS = methods_of(cases, scans, cells, images, staining, quality, laboratory, access)
