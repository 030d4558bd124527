package engine

import "github.com/sluice-engine/sluice/internal/redact"

// Settings returns the config struct of a loaded channel's device, for an
// operation that is particular to its kind. The struct may hold secrets, so
// whatever is shown of it or of its system passes through the redactor first.
func (e *Engine) Settings(channel, name string) (any, *redact.Redactor, error) {
	c, err := e.channel(channel)
	if err != nil {
		return nil, nil, err
	}
	for _, d := range c.devices {
		if d.Name == name {
			return d.Config, c.Redactor, nil
		}
	}
	return nil, nil, refuse(ErrNotFound, "the channel %s has no device %.64q", channel, name)
}
