package cli

import (
	"context"
	"fmt"

	"github.com/sluice-engine/sluice/repository"
)

type migrateCommand struct {
	databaseFlags
	Check bool `help:"Change nothing, and exit with 1 if a migration is due."`
}

func (c *migrateCommand) Run(p *process) error {
	run := func(ctx context.Context, url string) (repository.Schema, error) {
		return repository.Migrate(ctx, url, p.printProgress)
	}
	if c.Check {
		run = repository.CheckSchema
	}
	return c.withDatabase(p, func(ctx context.Context, url string) error {
		schema, err := run(ctx, url)
		switch {
		case err != nil:
			return err
		case schema.Found == schema.Known:
			fmt.Fprintf(p.stdout, "The schema is up to date, at version %d.\n", schema.Known)
		case c.Check:
			fmt.Fprintf(p.stdout, "The schema is at version %d, and this Sluice needs %d. Run sluice migrate, or start the server.\n",
				schema.Found, schema.Known)
			return errReported
		default:
			fmt.Fprintf(p.stdout, "Migrated the schema from version %d to %d.\n", schema.Found, schema.Known)
		}
		return nil
	})
}
