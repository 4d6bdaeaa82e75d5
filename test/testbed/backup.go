package testbed

import (
	"context"
	"os"
)

const backupFolder = stateFolder + "/backup"

// Backup copies etcd's data, for Restore. It restarts the control plane, and must not run at the same time as any other use of it.
func (c *Cluster) Backup(ctx context.Context) error {
	return c.copyWhileStopped(ctx, etcdFolder, backupFolder)
}

// Restore takes etcd back to the last Backup, resource versions included. It restarts the control plane too.
func (c *Cluster) Restore(ctx context.Context) error {
	return c.copyWhileStopped(ctx, backupFolder, etcdFolder)
}

func (c *Cluster) copyWhileStopped(ctx context.Context, from, to string) error {
	c.controllerManager.Kill()
	c.apiServer.Kill()
	_ = c.etcd.Stop() // etcd writes its data out, and then ends itself with the signal, which counts as an error.
	if err := os.RemoveAll(c.path(to)); err != nil {
		return err
	}
	if err := os.CopyFS(c.path(to), os.DirFS(c.path(from))); err != nil {
		return err
	}
	return c.start(ctx)
}
