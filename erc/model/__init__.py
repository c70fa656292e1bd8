"""Everything that is saved with a checkpoint. It imports from no other folder of the package.

Each file name ends in `_erc`, so that none shadows a library when Python starts in a checkpoint's folder.
"""
