package stage

import (
	"maps"

	"github.com/sluice-engine/sluice/devices"
)

// isRestrictedAfter reports whether a message is restricted once a device has passed or delayed it.
// rewrote says that the device changed the body.
func (s *Stage) isRestrictedAfter(d *Device, before, after *devices.Message, rewrote bool) bool {
	switch {
	case before.Restricted:
		return true
	case d.Restrict != nil:
		return *d.Restrict
	case after.Restricted:
		return true // the device knows of a secret that the channel does not, such as a fetched token
	case d.Expander != nil:
		return d.handlesSecret()
	case !rewrote && maps.Equal(before.Meta, after.Meta):
		return false
	case d.UsesSecret:
		return true
	case s.Redactor == nil:
		return false
	}
	return s.Redactor.HasNewSecret(Content(before.Body(), before.Meta), Content(after.Body(), after.Meta))
}

// handlesSecret reports whether the device's texts or output may contain a secret in a form that redaction does not find.
func (d *Device) handlesSecret() bool {
	if d.Restrict != nil {
		return *d.Restrict
	}
	_, fetches := d.Expander.(devices.Fetcher)
	return d.UsesSecret && !fetches
}

// Content returns the parts of a message that may contain a secret.
func Content(body []byte, meta devices.Metadata) [][]byte {
	parts := [][]byte{body}
	for name, value := range meta {
		parts = append(parts, []byte(name), []byte(value.Data))
	}
	return parts
}
