"""Training callbacks for ring policies."""
