import numpy as np
def occlusion_probability(c):
    h = np.maximum(c['stopped'], c['covered'])*.5 + (c['stopped']+c['covered'])*.25 + .1*np.nan_to_num(np.maximum(0,.85-c['two_cue']))
    return h/(h+.08)
