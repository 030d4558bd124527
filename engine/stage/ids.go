package stage

import "cmp"

// IDs translates between the names in a channel file and the IDs that are
// stored with messages. An ID stays the same when its channel or device is
// renamed. In the zero value every ID equals its name.
type IDs struct {
	channel            string
	idByName, nameByID map[string]string
}

// NewIDs takes a channel's ID, and the IDs of its devices by name.
func NewIDs(channel string, devices map[string]string) IDs {
	ids := IDs{channel: channel, idByName: map[string]string{}, nameByID: map[string]string{}}
	for name, id := range devices {
		if name != id {
			ids.idByName[name] = id
			ids.nameByID[id] = name
		}
	}
	return ids
}

// Of returns the ID of the named device.
func (ids IDs) Of(device string) string { return cmp.Or(ids.idByName[device], device) }

// Name returns the name of the device that has the ID.
func (ids IDs) Name(id string) string { return cmp.Or(ids.nameByID[id], id) }

// Address returns a queue's address, channel/queue, made of IDs.
func (ids IDs) Address(channel, queue string) string {
	return cmp.Or(ids.channel, channel) + "/" + ids.Of(queue)
}
