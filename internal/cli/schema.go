package cli

import "github.com/sluice-engine/sluice/engine/config"

type schemaCommand struct{}

func (schemaCommand) Run(p *process) error {
	_, err := p.stdout.Write(config.Loader{Kinds: p.kinds}.Schema())
	return err
}
