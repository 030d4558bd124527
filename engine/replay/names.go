package replay

import (
	"context"
	"fmt"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// A renamer replaces stored names with those that they would have once the file is loaded.
type renamer struct {
	catalog *cluster.Catalog
	channel *layout.Channel
}

func readNames(ctx context.Context, db *repository.Reader, file *config.Channel) (renamer, error) {
	stored, err := cluster.ReadCatalogFrom(ctx, db)
	if err != nil {
		return renamer{}, fmt.Errorf("read the stored channels: %s", repository.Cause(err))
	}
	catalog, ids, _ := stored.Resolve([]layout.Outline{file.Outline()}, func(string) bool { return false })
	return renamer{catalog, catalog.Channel(ids[0])}, nil
}

func (n renamer) ids() stage.IDs { return stage.NewIDs(n.channel.ID, n.channel.DeviceIDs()) }

// update renames the devices in a history, and the queues that they handed the message over to.
func (n renamer) update(steps []record.Step) []record.Step {
	for i := range steps {
		step := &steps[i]
		step.Device = n.channel.CurrentName(step.Device)
		for j, address := range step.Next {
			step.Next[j] = n.address(address)
		}
	}
	return steps
}

func (n renamer) address(old string) string {
	name, queue := config.Route{To: old}.Target()
	current := old
	for _, c := range n.catalog.Channels {
		if c.HasName(name) {
			current = c.Name + "/" + c.CurrentName(queue)
		}
		if c.Name == name {
			break
		}
	}
	return current
}
